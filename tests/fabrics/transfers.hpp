// Two real engines in one thread, and what RDMA between them must do on any device.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <deque>
#include <functional>
#include <memory>
#include <set>

#include "dataplane/engine.hpp"
#include "dataplane/handshaker.hpp"
#include "dataplane/wire/images.hpp"
#include "tests/support/wait.hpp"

namespace sluice::test {

class Station final : public ChannelListener {
 public:
  Station(std::span<hw::Driver* const> rails, std::uint8_t number, bool rdma = true,
          const dataplane::Keyring& keys = {})
      : config{.incarnation = Incarnation{number},
               .seed = {std::byte{number}},
               .timeout = patience,
               .rdma = rdma,
               .keys = keys},
        engine(config, rails),
        handshaker(config, rails),
        port(engine.attach(EndpointId{number}, config.seed, *this)) {}

  std::size_t step(Instant now) {
    std::size_t work = engine.poll(now) + engine.questions().size();
    for (const auto& question : std::exchange(engine.questions(), {})) handshaker.handle(question, now);
    if (now >= handshaker.next_deadline()) handshaker.expire(now);
    work += handshaker.decisions().size();
    for (const auto& decision : std::exchange(handshaker.decisions(), {})) engine.apply(decision, now);
    return work;
  }

  [[nodiscard]] const dataplane::FrameCounters& counters(dataplane::RailIndex rail = 0) const {
    return engine.counters(rail);
  }

  void accepted(ChannelId id, EndpointId /*peer*/) override { channel = id; }
  std::size_t deliver(ChannelId /*channel*/, Bytes bytes) override {
    heard += bytes.size();
    return bytes.size();
  }
  void closed(ChannelId /*channel*/, Errc /*cause*/) override { channel = {}; }
  void filled(Cookie sink) override { finish(sink); }
  void pushed(Cookie push) override { finish(push); }
  void answered(Cookie /*question*/, Errc /*error*/, const Locator& /*locator*/) override {}

  dataplane::EngineConfig config;
  dataplane::Engine engine;
  dataplane::Handshaker handshaker;
  dataplane::PortId port;
  ChannelId channel{};
  std::size_t heard = 0;
  std::set<Cookie> done;
  std::function<void(Cookie)> on_done;

 private:
  void finish(Cookie cookie) {
    EXPECT_TRUE(done.insert(cookie).second) << "reported twice";
    if (on_done) on_done(cookie);
  }
};

struct Transfer {
  static constexpr std::size_t margin = 64;
  static constexpr std::byte untouched{0xee};
  static constexpr std::byte reused{0xdd};  // sent bytes are all below these

  Transfer(std::size_t bytes, std::size_t source_shift, std::size_t target_shift, std::uint64_t number)
      : cookie(Cookie{number}),
        source_space(bytes + margin),
        target_space(bytes + 3 * margin, untouched),
        source(&source_space[source_shift], bytes),
        target(&target_space[margin + target_shift], bytes) {
    std::uint64_t word = number;
    for (std::size_t at = 0; at + sizeof word <= source_space.size(); at += sizeof word) {
      word = word * 6364136223846793005 + 1442695040888963407;
      store(&source_space[at], (word ^ word >> 32U) & 0x7f7f'7f7f'7f7f'7f7f);
    }
  }

  static bool all_are(Bytes bytes, std::byte value) {
    return bytes.empty() ||
           (bytes[0] == value && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
  }
  [[nodiscard]] bool is_whole() const {
    return std::memcmp(source.data(), target.data(), source.size()) == 0;
  }
  [[nodiscard]] bool kept_within_bounds() const {
    const std::size_t before = target.data() - target_space.data();
    return all_are(Bytes(target_space).first(before), untouched) &&
           all_are(Bytes(target_space).subspan(before + target.size()), untouched);
  }

  Cookie cookie;
  std::vector<std::byte> source_space;
  std::vector<std::byte> target_space;
  MutableBytes source;
  MutableBytes target;
  SinkId sink{};
  PushId push{};
};

// The sender pushes, and the receiver has the sinks.
class Transfers {
 public:
  // `pass(idle)` lets the devices work and returns the time.
  using Pass = std::function<Instant(bool idle)>;

  Transfers(const std::vector<hw::Driver*>& senders, const std::vector<hw::Driver*>& receivers, Pass pass,
            bool receiver_has_rdma = true, const dataplane::Keyring& keys = {})
      : sender(senders, 1, true, keys),
        receiver(receivers, 2, receiver_has_rdma, keys),
        pass_(std::move(pass)),
        rails_(static_cast<dataplane::RailIndex>(senders.size())) {
    connect();
  }

  void connect() {
    receiver.channel = {};
    sender.channel = sender.engine.open(sender.port, receiver.engine.locator(receiver.port));
    *sender.engine.reserve(sender.channel, 1) = {};
    sender.engine.commit(sender.channel, 1);
    const std::size_t before = receiver.heard;
    EXPECT_TRUE(run_until([&] { return receiver.heard != before; }));
  }

  void step() {
    now_ = pass_(idle_);
    idle_ = sender.step(now_) + receiver.step(now_) == 0;
  }

  template <class Condition>
  [[nodiscard]] bool run_until(Condition condition) {
    step();
    for (const Instant deadline = now_ + patience; !condition(); step()) {
      if (now_ > deadline) return false;
    }
    return true;
  }

  void run_for(Duration time) {
    const Instant end = now_ + time;
    while (now_ < end) step();
  }

  Transfer& open(std::size_t size, std::size_t source_shift = 0, std::size_t target_shift = 0) {
    Transfer& transfer = all.emplace_back(size, source_shift, target_shift, all.size() + 1);
    transfer.sink = receiver.engine.open_sink(receiver.channel, transfer.target, transfer.cookie);
    return transfer;
  }

  // Once more, in the same buffers.
  void repeat(Transfer& transfer) {
    std::ranges::fill(transfer.target, Transfer::untouched);
    sender.done.erase(transfer.cookie);
    receiver.done.erase(transfer.cookie);
    transfer.sink = receiver.engine.open_sink(receiver.channel, transfer.target, transfer.cookie);
    transfer.push = sender.engine.push(sender.channel, transfer.sink, 0, transfer.source, transfer.cookie);
    expect_whole(transfer);
  }

  Transfer& start(std::size_t size, std::size_t source_shift = 0, std::size_t target_shift = 0) {
    Transfer& transfer = open(size, source_shift, target_shift);
    transfer.push = sender.engine.push(sender.channel, transfer.sink, 0, transfer.source, transfer.cookie);
    return transfer;
  }

  void expect_whole(const Transfer& transfer) {
    ASSERT_TRUE(run_until(
        [&] { return sender.done.contains(transfer.cookie) && receiver.done.contains(transfer.cookie); }));
    EXPECT_TRUE(transfer.is_whole());
    EXPECT_TRUE(transfer.kept_within_bounds());
  }

  [[nodiscard]] std::uint64_t sent_by_rdma() const {
    std::uint64_t bytes = 0;
    for (dataplane::RailIndex rail = 0; rail < rails_; ++rail)
      bytes += sender.counters(rail).rdma_tx_bytes.get();
    return bytes;
  }

  // Repeats a transfer until one goes wholly by RDMA.
  void warm_up(std::size_t size) {
    for (const Instant deadline = now_ + patience; now_ < deadline && !testing::Test::HasFailure();) {
      const std::uint64_t before = sent_by_rdma();
      expect_whole(start(size));
      if (sent_by_rdma() - before == size) return;
      run_for(std::chrono::milliseconds{50});
    }
    ADD_FAILURE() << "RDMA was never used";
  }

  // The buffers outlive the engines.
  std::deque<Transfer> all;
  Station sender;
  Station receiver;

 private:
  Pass pass_;
  dataplane::RailIndex rails_;
  Instant now_{};
  bool idle_ = false;
};

// `least` is the smallest size that goes by RDMA, and `piece` the most that goes at once.
inline void expect_every_shape_by_rdma(Transfers& link, std::size_t least, std::size_t piece) {
  link.warm_up(least);
  const std::uint64_t moved = link.receiver.counters().rdma_rx_bytes.get();
  const std::uint64_t framed = link.sender.counters().tx_bytes.get();
  const std::size_t first = link.all.size();
  std::uint64_t total = 0;
  std::size_t shift = 0;
  for (const std::size_t size : {least, least + 1, piece - 1, piece, piece + 1, piece + 2, 5 * piece + 3}) {
    link.start(size, shift, shift + 8);
    total += size;
    ++shift;
  }
  for (std::size_t index = first; index < link.all.size(); ++index) link.expect_whole(link.all[index]);
  EXPECT_EQ(link.receiver.counters().rdma_rx_bytes.get() - moved, total);
  EXPECT_LT(link.sender.counters().tx_bytes.get() - framed, total / 4);

  // One sink, from pushes of both kinds and out of order.
  Transfer& mixed = link.open(2 * least + 104);
  const std::array<std::size_t, 4> cuts{0, least, least + 104, mixed.source.size()};
  for (const std::size_t part : {2, 1, 0}) {
    link.sender.engine.push(link.sender.channel, mixed.sink, cuts[part],
                            mixed.source.subspan(cuts[part], cuts[part + 1] - cuts[part]),
                            part == 0 ? mixed.cookie : Cookie{raw(mixed.cookie) + (part << 32U)});
  }
  link.expect_whole(mixed);
}

enum class Mishap { cancel_push, close_sink, sender_is_saved, receiver_is_saved, count };

// Starts a transfer beside another, lets it run for some steps, and then lets the mishap befall it.
inline void expect_to_survive(Transfers& link, Mishap mishap, int steps, std::size_t size) {
  Transfer& victim = link.start(size);
  Transfer& bystander = link.start(size);
  for (int step = 0; step < steps; ++step) link.step();
  const bool was_filled = link.receiver.done.contains(victim.cookie);
  const bool was_pushed = link.sender.done.contains(victim.cookie);
  const std::vector<std::byte> sent(victim.source.begin(), victim.source.end());
  if (mishap == Mishap::cancel_push) {
    link.sender.engine.cancel_push(victim.push);
    std::memset(victim.source.data(), raw(Transfer::reused), size);
  } else if (mishap == Mishap::close_sink) {
    link.receiver.engine.close_sink(victim.sink);
    std::memset(victim.target.data(), raw(Transfer::reused), size);
  } else {
    std::ignore = (mishap == Mishap::sender_is_saved ? link.sender : link.receiver).engine.save();
    link.expect_whole(victim);
  }
  link.expect_whole(bystander);
  link.run_for(std::chrono::milliseconds{20});
  EXPECT_TRUE(victim.kept_within_bounds());
  if (mishap == Mishap::cancel_push) {
    EXPECT_EQ(link.sender.done.contains(victim.cookie), was_pushed);
    EXPECT_EQ(std::memchr(victim.target.data(), raw(Transfer::reused), size), nullptr);
    EXPECT_TRUE(!link.receiver.done.contains(victim.cookie) ||
                std::memcmp(sent.data(), victim.target.data(), size) == 0);
  } else if (mishap == Mishap::close_sink) {
    EXPECT_EQ(link.receiver.done.contains(victim.cookie), was_filled);
    EXPECT_TRUE(Transfer::all_are(victim.target, Transfer::reused));
  }
  link.receiver.engine.close_sink(victim.sink);
}

// A range that ends past its sink, and a sink that belongs to another channel.
inline void expect_only_its_own_sinks(Transfers& link, std::size_t least) {
  link.warm_up(least);
  const std::uint64_t offered = link.sender.counters().rdma_tx_bytes.get();
  Transfer& overrun = link.open(least);
  link.sender.engine.push(link.sender.channel, overrun.sink, 8, overrun.source, overrun.cookie);
  Transfer& foreign = link.open(least);
  link.connect();
  link.sender.engine.push(link.sender.channel, foreign.sink, 0, foreign.source, foreign.cookie);
  link.expect_whole(link.start(least));
  EXPECT_EQ(link.sender.counters().rdma_tx_bytes.get() - offered, 3 * least);
  EXPECT_TRUE(Transfer::all_are(overrun.target_space, Transfer::untouched));
  EXPECT_TRUE(Transfer::all_are(foreign.target_space, Transfer::untouched));
}

}  // namespace sluice::test
