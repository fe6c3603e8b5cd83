// What two clients of real daemons can count on.
#include <gtest/gtest.h>

#include <random>
#include <thread>

#include "core/error.hpp"
#include "ipc/daemon_protocol.hpp"
#include "tests/daemon/probe.hpp"
#include "tests/support/network.hpp"

namespace sluice::test {
namespace {

namespace segment = ipc::client_segment;

enum class Layout { one_core, two_cores, two_daemons };

void PrintTo(Layout layout, std::ostream* out) {
  *out << std::array{"OneCore", "TwoCores", "TwoDaemons"}[raw(layout)];
}

// A sender and a receiver.
class Pair : public testing::TestWithParam<Layout> {
 protected:
  void SetUp() override {
    if (GetParam() == Layout::two_cores) {
      SLUICE_REQUIRE_TWO_CORES();
    }
    std::tie(out, in) = connect(sender, receiver);
  }

  bool until(const std::function<bool()>& done) { return drive({&sender, &receiver}, done); }

  // As the rendezvous does it: as many sinks as the route will give, each filled by one push.
  bool move(Bytes from, MutableBytes to) {
    const std::uint64_t first = next_cookie;
    std::size_t offset = 0;
    return until([&] {
      while (offset < to.size()) {
        const Sink sink = receiver->open_sink(in, to.subspan(offset), Cookie{next_cookie});
        if (sink.size == 0) return false;
        wait_for_sinks();
        sender->push(out, sink.id, 0, from.subspan(offset, sink.size), Cookie{next_cookie++});
        offset += sink.size;
      }
      for (std::uint64_t cookie = first; cookie < next_cookie; ++cookie) {
        if (!sender.transfers_done.contains(Cookie{cookie}) ||
            !receiver.transfers_done.contains(Cookie{cookie}))
          return false;
      }
      return true;
    });
  }

  // A sink's id must travel behind the command that opens it, as it does in a record.
  void wait_for_sinks() {
    ASSERT_TRUE(receiver.send(in, 1));
    ASSERT_TRUE(until([&] { return sender.received == receiver.channels[in].sent; }));
  }

  Daemon near{GetParam() == Layout::two_cores && !two_cores().empty() ? Command{"--cores", two_cores()}
                                                                      : Command{}};
  std::unique_ptr<Daemon> second = GetParam() == Layout::two_daemons ? std::make_unique<Daemon>() : nullptr;
  const Daemon& far = second ? *second : near;
  Probe sender{near};
  Probe receiver{far};
  ChannelId out{};
  ChannelId in{};
  std::uint64_t next_cookie = 1;
};

INSTANTIATE_TEST_SUITE_P(Daemons, Pair,
                         testing::Values(Layout::one_core, Layout::two_cores, Layout::two_daemons),
                         testing::PrintToStringParamName());

TEST_P(Pair, RecordsOfEverySizeArriveInOrderBothWays) {
  std::mt19937 random(1);
  constexpr std::uint64_t total = 8 * mebibyte;
  const auto send_some = [&](Probe& probe, ChannelId channel) {
    while (probe.channels[channel].sent < total) {
      const std::size_t largest = random() % 4 == 0 ? max_record_size : 64;
      if (!probe.send(channel, 1 + random() % largest)) return false;
    }
    return true;
  };
  ASSERT_TRUE(until([&] {
    const bool forth = send_some(sender, out);
    return send_some(receiver, in) && forth && receiver.received == sender.channels[out].sent &&
           sender.received == receiver.channels[in].sent;
  }));
  EXPECT_EQ(sender->carrier(out), second ? "udp" : "loopback");
  if (second) {
    EXPECT_GT(near.metric("sluice_tx_bytes_total"), total);
    EXPECT_GT(far.metric("sluice_rx_bytes_total"), total);
  }
}

TEST_P(Pair, BulkArrivesWholeBetweenAnyKindsOfMemory) {
  for (const int kinds : {0, 1, 2, 3}) {
    for (const std::size_t size :
         {std::size_t{1}, segment::piece_size, segment::piece_size + 1, 5 * mebibyte + 3}) {
      SCOPED_TRACE(fmt::format("{} bytes, kinds {}", size, kinds));
      const Memory from = memory_of(sender, size, kinds % 2 != 0);
      const Memory to = memory_of(receiver, size + 1, kinds / 2 != 0);
      fill_pattern(view(from), size);
      ASSERT_TRUE(move(view(from), view(to).first(size)));
      EXPECT_TRUE(has_pattern(view(to).first(size), size));
      EXPECT_EQ(view(to).back(), std::byte{});
    }
  }
  ASSERT_TRUE(eventually([&] {
    sender->tend();
    receiver->tend();
    return near.metric("sluice_shared_bytes") + far.metric("sluice_shared_bytes") == 0;
  }));
}

TEST_P(Pair, AllocatedMemoryMovesWhileNeitherClientPolls) {
  const Memory from = sender->allocate(8 * mebibyte);
  const Memory to = receiver->allocate(from.size());
  fill_pattern(view(from));
  const Sink sink = receiver->open_sink(in, view(to), {});
  ASSERT_EQ(sink.size, to.size());
  wait_for_sinks();
  sender->push(out, sink.id, 0, view(from), {});
  EXPECT_TRUE(eventually([&] { return has_pattern(view(to)); }));
}

TEST_P(Pair, ClientWithManyTransfersGetsNoMoreThanOneWithOne) {
  constexpr std::size_t piece = 64 << 10;
  constexpr std::uint64_t pieces = 1000;
  Probe flooder(near);
  const ChannelId flood_out = connect(flooder, receiver).first;
  const Memory from = sender->allocate(pieces * piece / 4);
  const Memory to = receiver->allocate(from.size());
  const Memory flood_from = flooder->allocate(piece);
  const Sink sink = receiver->open_sink(in, view(to), {});
  wait_for_sinks();

  // Bytes for no sink are sent and acknowledged like any others. All is queued before anything starts.
  near.process().signal(SIGSTOP);
  for (std::uint64_t count = 0; count < pieces; ++count) {
    flooder->push(flood_out, SinkId{}, 0, view(flood_from), Cookie{count});
  }
  sender->push(out, sink.id, 0, view(from), {});
  flooder->poll();
  sender->poll();
  near.process().signal(SIGCONT);
  ASSERT_TRUE(drive({&sender, &flooder}, [&] { return flooder.transfers_done.size() == pieces; }));
  sender->poll();
  EXPECT_EQ(sender.transfers_done.size(), 1);
}

TEST_P(Pair, ClosedSinkIsNeverWrittenAgain) {
  const Memory from = sender->allocate(16 * mebibyte);
  fill_pattern(view(from));
  for (const bool allocated : {false, true}) {
    const Memory to = memory_of(receiver, from.size(), allocated);
    const Cookie cookie{next_cookie++};
    const Sink sink = receiver->open_sink(in, view(to), cookie);
    wait_for_sinks();
    sender->push(out, sink.id, 0, view(from).first(sink.size), cookie);
    receiver->close_sink(sink.id);
    fill_pattern(view(to), 1);
    ASSERT_TRUE(until([&] { return sender.transfers_done.contains(cookie); }));
    wait_for_sinks();
    EXPECT_TRUE(has_pattern(view(to), 1));
    EXPECT_FALSE(receiver.transfers_done.contains(cookie));
  }
}

TEST_P(Pair, ClosingDeliversWhatWasSentAndThenTheCause) {
  ASSERT_TRUE(drive({&sender}, [&] { return sender.send_up_to(out, 400'000); }));
  sender->close(out, Errc::peer_closed);
  ASSERT_TRUE(until([&] { return receiver.ended == 1 && sender->drained(); }));
  EXPECT_EQ(receiver.received, 400'000);
  EXPECT_EQ(receiver.channels[in].end, Errc::peer_closed);
  EXPECT_EQ(sender->drain_error(), Errc::ok);
}

TEST_P(Pair, NameBelongsToItsPublisherUntilThatGoes) {
  const auto answer = [&](Probe& probe, Cookie question) {
    EXPECT_TRUE(drive({&probe}, [&] { return probe.answers.contains(question); }));
    return probe.answers[question];
  };
  {
    Probe owner(far);
    owner->publish("echo", "token", Cookie{1});
    ASSERT_EQ(answer(owner, Cookie{1}).error, Errc::ok);
    receiver->publish("echo", "", Cookie{2});
    EXPECT_EQ(answer(receiver, Cookie{2}).error, Errc::name_in_use);
    sender->lookup(owner->locator().net(), "echo", "guess", patience, Cookie{3});
    EXPECT_EQ(answer(sender, Cookie{3}).error, Errc::wrong_token);
    sender->lookup(owner->locator().net(), "echo", "token", patience, Cookie{4});
    EXPECT_EQ(answer(sender, Cookie{4}).locator.endpoint, owner->locator().endpoint);
  }
  receiver->publish("echo", "", Cookie{5});
  EXPECT_EQ(answer(receiver, Cookie{5}).error, Errc::ok);
}

TEST_P(Pair, ClientThatReadsNothingHoldsUpOnlyItsOwnChannel) {
  Probe stopped(far);
  const ChannelId stuck = connect(sender, stopped).first;
  constexpr std::uint64_t total = 8 * mebibyte;
  ASSERT_TRUE(until([&] {
    sender.send_up_to(stuck, total);
    return sender.send_up_to(out, total) && receiver.received == total;
  }));
  EXPECT_LT(sender.channels[stuck].sent, 2 * mebibyte);
  EXPECT_TRUE(drive({&sender, &stopped},
                    [&] { return sender.send_up_to(stuck, total) && stopped.received == total; }));
}

TEST_P(Pair, RecordsArriveExactlyOnceThoughTheirSenderStopsPolling) {
  const auto all_arrive = [&] {
    return drive({&receiver}, [&] { return receiver.received == sender.channels[out].sent; });
  };
  for (int round = 0; round < 12; ++round) {
    for (int count = 0; count <= round % 5; ++count) ASSERT_TRUE(sender.send(out, 1 + round * 100));
    ASSERT_TRUE(all_arrive()) << "round " << round;
    // The next round finds the daemon asleep.
    if (round % 3 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  sender->poll();
  ASSERT_TRUE(sender.send(out, 1));
  EXPECT_TRUE(all_arrive());
}

TEST_P(Pair, RecordsCommittedJustBeforeAKillArrive) {
  const Locator target = receiver->locator();
  const Process child = Process::fork([&] {
    Probe doomed(near);
    const ChannelId channel = doomed->open(target);
    for (int count = 0; count < 10; ++count) doomed.send(channel, 8);
    raise(SIGKILL);
  });
  ASSERT_TRUE(until([&] { return receiver.ended == 1; }));
  EXPECT_EQ(receiver.channels[receiver.callers.back()].received, 80);
  EXPECT_EQ(receiver.channels[receiver.callers.back()].end, Errc::peer_died);
}

}  // namespace
}  // namespace sluice::test
