// What happens when a client, or the daemon, is killed or stopped.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <random>
#include <thread>

#include "sluice/endpoint.hpp"
#include "tests/daemon/probe.hpp"
#include "tests/support/network.hpp"

namespace sluice::test {
namespace {

[[noreturn]] void keep_busy(const Daemon& daemon, const Locator& target) {
  Probe client(daemon);
  const ChannelId channel = client->open(target);
  for (std::uint64_t round = 0;; ++round) {
    const Memory memory = memory_of(client, mebibyte, round % 2 == 0);
    const Sink sink = client->open_sink(channel, view(memory), {});
    const PushId push = client->push(channel, SinkId{}, 0, view(memory), Cookie{round});
    client->publish("busy", "", {});
    client.send_up_to(channel, client.channels[channel].sent + 100'000);
    client->poll();
    client->close_sink(sink.id);
    client->cancel_push(push);
  }
}

TEST(Failure, ClientKilledAtAnyPointLeavesNothingBehind) {
  const Daemon near;
  const Daemon far;
  const auto descriptors = count_descriptors(near);
  const long memory = anonymous_kib(near);
  std::mt19937 random(2);
  {
    Probe receiver(far);
    const Probe resident(near);
    const Locator target = receiver->locator();
    for (int round = 0; round < rounds("SLUICE_KILLS", 40); ++round) {
      const Process child = Process::fork([&] { keep_busy(near, target); });
      const Instant end = Clock::now() + std::chrono::microseconds(random() % (100U << round % 10));
      while (Clock::now() < end) receiver->poll();
      ASSERT_EQ(child.stop(SIGKILL).signal, SIGKILL) << child.err();
    }
    ASSERT_TRUE(eventually([&] {
      while (receiver->poll() != 0) {
      }
      return near.metric("sluice_channels") == 0 && receiver.ended == receiver.callers.size();
    }));
    for (const ChannelId caller : receiver.callers) EXPECT_EQ(receiver.channels[caller].end, Errc::peer_died);
      // The memory comes back though another client stays. What does not is the first use of stacks and
      // tables, which does not grow with the kills. A sanitizer keeps what is freed.
#ifndef __SANITIZE_ADDRESS__
    EXPECT_TRUE(eventually([&] { return anonymous_kib(near) - memory < 1536; }));
#endif
  }
  expect_nothing_held(near);
  expect_nothing_held(far);
  EXPECT_TRUE(eventually([&] { return count_descriptors(near) <= descriptors; }));
  EXPECT_EQ(near.metric("sluice_evictions_total"), 0);
  fmt::print("memory: {} KiB before, {} KiB after\n", memory, anonymous_kib(near));
}

TEST(Failure, WrongAddressForAnEngineFailsOnlyTheClientThatHoldsIt) {
  const Daemon near({"--timeout", "1"});
  const Daemon bystander;
  for (const std::uint16_t wrong_port : {free_port(), bystander.port()}) {
    const Daemon far;
    Probe misled(near);
    Probe honest(near);
    Probe target(far);
    Locator wrong = target->locator();
    wrong.port = wrong_port;
    bystander.process().signal(SIGSTOP);  // so that its answer comes while both are waiting
    misled.send(misled->open(wrong), 1);
    misled->poll();
    ASSERT_TRUE(settles_at(near, "sluice_channels", 1));
    const ChannelId out = honest->open(target->locator());
    honest.send(out, 1);
    honest->poll();
    ASSERT_TRUE(eventually([&] { return near.metric("sluice_channels") == 2; }));
    bystander.process().signal(SIGCONT);
    ASSERT_TRUE(drive({&misled, &honest, &target},
                      [&] { return honest.ended != 0 || target.received + misled.ended == 2; }));
    EXPECT_EQ(honest.channels[out].end, Errc::ok);
  }
}

TEST(Failure, StoppedClientOutlastsTheTimeoutAndThenGetsEverything) {
  const Daemon near({"--timeout", "1"});
  const Daemon far({"--timeout", "1"});
  constexpr std::uint64_t total = 4 * mebibyte;
  Probe sender(near);
  const Locator target = sender->locator();
  const Process child = Process::fork([&] {
    Probe debugged(far);
    debugged.send(debugged->open(target), 1);
    raise(SIGSTOP);
    ASSERT_TRUE(drive({&debugged}, [&] { return debugged.received == total; }));
  });
  ASSERT_TRUE(drive({&sender}, [&] { return sender.received == 1; }));
  for (const Instant end = Clock::now() + std::chrono::milliseconds(1500); Clock::now() < end;) {
    sender->poll();
    ASSERT_FALSE(sender.send_up_to(sender.callers[0], total));
    expect_service(far);
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  child.signal(SIGCONT);
  ASSERT_TRUE(
      drive({&sender}, [&] { return sender.send_up_to(sender.callers[0], total) && sender.ended == 1; }));
  EXPECT_TRUE(child.wait().ok()) << child.wait();
}

TEST(Failure, DaemonsEndFailsEverythingWithACause) {
  for (const int signal : {SIGKILL, SIGTERM}) {
    const Daemon near;
    const Daemon far({"--timeout", "1"});
    Probe orphan(near);
    Probe peer(far);
    const auto [out, in] = connect(orphan, peer);
    const Memory memory = orphan->allocate(mebibyte);
    const Sink sink = orphan->open_sink(out, view(memory), {});
    orphan->lookup(peer->locator().net(), "nobody", "", patience, Cookie{1});

    near.process().signal(signal);
    ASSERT_TRUE(drive({&orphan, &peer},
                      [&] { return orphan.ended == 1 && !orphan.answers.empty() && peer.ended == 1; }));
    EXPECT_EQ(orphan.channels[out].end, Errc::daemon_lost);
    EXPECT_EQ(orphan.answers[Cookie{1}].error, Errc::daemon_lost);
    EXPECT_EQ(peer.channels[in].end, signal == SIGTERM ? Errc::peer_died : Errc::peer_unreachable);

    orphan->close_sink(sink.id);
    const ChannelId late = orphan->open(peer->locator());
    EXPECT_TRUE(drive({&orphan}, [&] { return orphan.channels[late].end == Errc::daemon_lost; }));
  }
}

TEST(Failure, DaemonsDeathEndsAnEndpointsWaitsAndLaterCalls) {
  const Daemon daemon;
  const Options attached{.socket = daemon.socket(), .same_host = false};
  Endpoint endpoint(attached);
  Endpoint other(attached);
  const Peer peer = endpoint.connect(other.address());
  const Memory large = endpoint.allocate(mebibyte);
  Request unmatched = endpoint.send(peer, Tag{1}, view(large));
  Request from_anyone = endpoint.receive(any_peer, Tag{2}, {});
  ASSERT_FALSE(unmatched.wait_until(after(std::chrono::milliseconds(20))));

  const std::jthread killer([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));  // so that the wait is asleep
    daemon.process().signal(SIGKILL);
  });
  EXPECT_EQ(from_anyone.wait().error, Errc::daemon_lost);
  EXPECT_EQ(unmatched.wait().error, Errc::daemon_lost);
  EXPECT_EQ(endpoint.send(peer, Tag{1}, {}).wait().error, Errc::daemon_lost);
  EXPECT_THROW(endpoint.publish("late"), Error);
}

TEST(Failure, RecordsThatCannotBeDeliveredAreReportedAtClose) {
  const Daemon near({"--timeout", "1"});
  const Daemon far;
  Probe sender(near);
  Probe receiver(far);
  const ChannelId out = connect(sender, receiver).first;
  far.process().stop(SIGKILL);
  ASSERT_TRUE(sender.send(out, 100));
  sender->close(out, Errc::peer_closed);
  ASSERT_TRUE(drive({&sender}, [&] { return sender->drained(); }));
  EXPECT_EQ(sender->drain_error(), Errc::peer_unreachable);
}

}  // namespace
}  // namespace sluice::test
