// The engine alone: two of them in one thread, joined by a driver that hands fragments over in place. It
// prints what each side spends on a frame and on a record. An argument sets the number of rounds, and a
// second one slows the engines' clock.
#include <fmt/core.h>

#include <array>
#include <string>
#include <vector>

#include "node/embedded/embedded_route.hpp"

namespace sluice {
namespace {

constexpr std::uint32_t frame_size = 4096;
constexpr std::size_t burst = 64;

// Under valgrind, records would otherwise seem too far apart to share frames.
Instant slow_clock() { return Instant(Clock::now().time_since_epoch() / 1000); }

class MemoryRail final : public hw::Driver {
 public:
  explicit MemoryRail(Ipv4 ip) {
    info_ = {
        .driver = "memory", .address{ip, default_port}, .frame_size = frame_size, .receive_bytes = 16 << 20};
    for (std::size_t index = 0; index < burst; ++index) frames_[index].data = &pool_[index * frame_size];
  }

  static void join(MemoryRail& one, MemoryRail& other) {
    one.peer_ = &other;
    other.peer_ = &one;
  }

  // The peer does not run while these are read, so it may have them back already.
  std::span<const hw::Fragment> receive() override {
    const auto frames = std::span(peer_->frames_).first(std::exchange(peer_->sent_, 0));
    for (hw::Fragment& frame : frames) frame.remote = peer_->info_.address;
    return frames;
  }
  std::span<hw::Fragment> reserve() override { return std::span(frames_).subspan(sent_); }
  void transmit(std::size_t count) override { sent_ += count; }
  int wait_descriptor() override { return -1; }

 private:
  std::vector<std::byte> pool_ = std::vector<std::byte>(burst * frame_size);
  std::array<hw::Fragment, burst> frames_{};
  std::size_t sent_ = 0;
  MemoryRail* peer_ = nullptr;
};

struct SendingFrames;
struct ReceivingFrames;
struct SendingRecords;
struct ReceivingRecords;

class Side final : public ChannelListener {
 public:
  Side(std::unique_ptr<MemoryRail> rail, Instant (*clock)()) {
    node::Surroundings world{.clock = clock,
                             .engine = {.incarnation = Incarnation{random_id()}, .seed = random_secret()},
                             .id = EndpointId{random_id()}};
    world.rails.push_back(std::move(rail));
    route = node::make_embedded_route(std::move(world), *this);
  }

  // Polls after `work`, and counts the time of both. `Row` names the call for bench/cycles.
  template <class Row, class Work>
  [[gnu::noinline]] void turn(Work work) {
    const Instant began = Clock::now();
    work();
    route->poll();
    spent += Clock::now() - began;
  }

  [[nodiscard]] std::uint64_t frames_sent() const {
    Statistics statistics;
    route->report(statistics);
    return statistics.frames_sent;
  }

  void accepted(ChannelId id, EndpointId /*peer*/) override { channel = id; }
  std::size_t deliver(ChannelId /*channel*/, Bytes bytes) override {
    delivered += bytes.size();
    return bytes.size();
  }
  void closed(ChannelId /*channel*/, Errc cause) override {
    throw Error(cause, std::string(describe(cause)));
  }
  void filled(Cookie /*sink*/) override { ++fills; }
  void pushed(Cookie /*push*/) override {}
  void answered(Cookie /*question*/, Errc /*error*/, const Locator& /*locator*/) override {}

  ChannelId channel{};
  std::uint64_t delivered = 0;
  std::uint64_t fills = 0;
  Duration spent{};
  std::unique_ptr<HomeRoute> route;
};

double take_nanoseconds(Side& side) { return static_cast<double>(std::exchange(side.spent, {}).count()); }

void send_bulk(Side& sender, Side& receiver, std::uint64_t rounds) {
  constexpr std::size_t size = 256 << 10;
  const std::vector<std::byte> source(size, std::byte{1});
  std::vector<std::byte> target(size);
  const std::uint64_t before = sender.frames_sent();
  for (std::uint64_t round = 0; round < rounds; ++round) {
    const Sink sink = receiver.route->open_sink(receiver.channel, target, {});
    sender.route->push(sender.channel, sink.id, 0, source, {});
    while (receiver.fills == round) {
      sender.turn<SendingFrames>([] {});
      receiver.turn<ReceivingFrames>([] {});
    }
  }
  if (target != source) throw Error(Errc::protocol_violation, "the bytes did not arrive");
  const auto frames = static_cast<double>(sender.frames_sent() - before);
  for (Side* side : {&sender, &receiver}) {
    const double nanoseconds = take_nanoseconds(*side);
    const double gigabits = 8.0 * static_cast<double>(size * rounds) / nanoseconds;
    fmt::print("| {} {:.0f} frames of 4 KiB | {:.0f} | {:.0f} Gbit/s | {:.2f} | {:.2f} |\n",
               side == &sender ? "Sending" : "Receiving", frames, nanoseconds / frames, gigabits,
               100 / gigabits, 400 / gigabits);
  }
}

void send_records(Side& sender, Side& receiver, std::uint64_t rounds) {
  constexpr std::size_t size = 12;  // a message of 8 bytes
  constexpr int per_round = 1024;
  std::uint64_t sent = 0;
  for (std::uint64_t round = 0; round < rounds || receiver.delivered < sent * size; ++round) {
    sender.turn<SendingRecords>([&] {
      for (int count = 0; count < per_round && round < rounds; ++count, ++sent) {
        std::byte* const room = sender.route->reserve(sender.channel, size);
        if (room == nullptr) return;
        store(store(room, std::uint32_t{}), sent);
        sender.route->commit(sender.channel, size);
      }
    });
    receiver.turn<ReceivingRecords>([] {});
  }
  for (Side* side : {&sender, &receiver}) {
    const double each = take_nanoseconds(*side) / static_cast<double>(sent);
    fmt::print("| {} {} records of 12 bytes | {:.2f} | {:.0f} M/s | | |\n",
               side == &sender ? "Sending" : "Receiving", sent, each, 1000 / each);
  }
}

void run(std::uint64_t rounds, Instant (*clock)()) {
  auto one = std::make_unique<MemoryRail>(Ipv4{1});
  auto other = std::make_unique<MemoryRail>(Ipv4{2});
  MemoryRail::join(*one, *other);
  Side sender(std::move(one), clock);
  Side receiver(std::move(other), clock);
  sender.channel = sender.route->open(receiver.route->locator());
  // A channel carries bulk only after a record.
  store(sender.route->reserve(sender.channel, 1), std::byte{});
  sender.route->commit(sender.channel, 1);
  while (receiver.delivered == 0) {
    for (Side* side : {&sender, &receiver}) side->route->tend(), side->route->poll();
  }
  fmt::print(
      "| engine alone | ns each | one core's rate | cores for 100 Gbit/s | for 400 "
      "|\n|---|---|---|---|---|\n");
  receiver.delivered = 0;
  send_bulk(sender, receiver, rounds);
  send_records(sender, receiver, rounds);
}

}  // namespace
}  // namespace sluice

int main(int argc, char** argv) try {
  sluice::run(argc > 1 ? std::stoull(argv[1]) : 20'000, argc > 2 ? sluice::slow_clock : sluice::Clock::now);
} catch (const std::exception& error) {
  std::fprintf(stderr, "engine: %s\n", error.what());
  return 1;
}
