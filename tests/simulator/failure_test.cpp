// Peers that start late, stop, die, restart and are cut off.
#include <gtest/gtest.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "dataplane/wire/frame.hpp"
#include "node/embedded/poll_pace.hpp"
#include "tests/simulator/node.hpp"

namespace sluice::test {
namespace {

class TwoNodes : public testing::Test {
 protected:
  void exchange_a_message(Peer peer, Node& to) {
    const Node::Job& send = a.send(peer, Tag{9}, pattern(100'000, 9));
    const Node::Job& receive = to.receive(any_peer, Tag{9}, 100'000);
    ASSERT_TRUE(cluster.finish(send) && cluster.finish(receive));
    ASSERT_EQ(send.error(), Errc::ok);
    ASSERT_TRUE(receive.bytes == send.bytes);
  }

  Cluster cluster{1};
  Node& a = cluster.add();
  Node& b = cluster.add();
  Peer to_b = a.connect(b);
};

TEST_F(TwoNodes, ASenderWaitsForAListenerThatIsLate) {
  cluster.network.blocks = [](NetAddress, NetAddress, std::size_t) { return true; };
  const Node::Job& send = a.send(to_b, Tag{}, Payload(8));
  cluster.run_for(default_timeout - 1s);
  EXPECT_EQ(send.completions, 0);
  cluster.network.blocks = nullptr;
  ASSERT_TRUE(cluster.finish(send));
  EXPECT_EQ(send.error(), Errc::ok);
}

TEST(Simulator, BothSidesConnectingAtOnceMakeOneConnection) {
  for_each_seed(50, [](std::uint64_t seed) {
    Cluster cluster(seed);
    cluster.network.faults = {.loss = 0.2, .duplication = 0.2, .jitter = 30us};
    Node& a = cluster.add();
    Node& b = cluster.add();
    const std::array sends{&a.send(a.connect(b), Tag{}, {}), &b.send(b.connect(a), Tag{}, {})};
    ASSERT_TRUE(cluster.finish_all());
    for (const Node::Job* send : sends) EXPECT_EQ(send->error(), Errc::ok);
    for (const Node* node : {&a, &b}) EXPECT_EQ(node->engine().report_paths().size(), 1U);
  });
}

TEST_F(TwoNodes, ASendToNobodyFailsAtTheTimeout) {
  cluster.kill(b);
  const Node::Job& send = a.send(to_b, Tag{}, Payload(8));
  cluster.run_for(default_timeout + 200ms);
  EXPECT_EQ(send.error(), Errc::peer_unreachable);
}

TEST_F(TwoNodes, AWrongSecretIsRefused) {
  Locator guess = b.locator();
  guess.secret[0] ^= std::byte{1};
  const Node::Job& send = a.send(a.exchange.connect(guess), Tag{}, Payload(8));
  ASSERT_TRUE(cluster.finish(send));
  EXPECT_EQ(send.error(), Errc::peer_refused);
  EXPECT_EQ(b.statistics().engine.messages_received, 0U);
}

TEST_F(TwoNodes, ADeathInMidMessageFailsOnlyThatPeersOperationsAndNamesIt) {
  const Node::Job& receive = a.receive(any_peer, Tag{1}, 8 << 20);
  const Node::Job& open = a.receive(any_peer, Tag{2}, 0);
  b.send(b.connect(a), Tag{1}, pattern(8 << 20, 1));
  ASSERT_TRUE(cluster.run_until([&] { return a.statistics().frames_received > 100; }));
  cluster.kill(b);
  cluster.run_for(default_timeout + 400ms);
  ASSERT_EQ(receive.error(), Errc::peer_unreachable);
  EXPECT_EQ(receive.status->peer, to_b);
  EXPECT_TRUE(receive.status->may_have_taken_effect);
  EXPECT_EQ(open.completions, 0);
  ASSERT_EQ(a.departures.size(), 1U);
  EXPECT_EQ(a.departures[0].peer, to_b);
}

TEST_F(TwoNodes, AReceiveNoticesTheDeathOfAPeerThatNeverSent) {
  const Node::Job& receive = a.receive(to_b, any_tag, 0);
  cluster.run_for(1s);
  cluster.kill(b);
  cluster.run_for(default_timeout + 400ms);
  EXPECT_EQ(receive.error(), Errc::peer_unreachable);
}

TEST_F(TwoNodes, ARestartAtTheSameAddressFailsOldOperationsAndTakesNewOnes) {
  exchange_a_message(to_b, b);
  cluster.network.faults = {.duplication = 0.3, .jitter = 2ms};
  const Node::Job& old = a.send(to_b, Tag{}, pattern(1 << 20, 1));
  const Ipv4 ip = b.ip();
  cluster.kill(b);
  Node& reborn = cluster.add_at(ip);
  exchange_a_message(a.connect(reborn), reborn);
  ASSERT_TRUE(cluster.finish(old));
  EXPECT_EQ(old.error(), Errc::peer_died);
  EXPECT_EQ(reborn.statistics().engine.messages_received, 1U);
}

TEST_F(TwoNodes, APeerThatComputesForMinutesStaysConnected) {
  exchange_a_message(to_b, b);
  b.computing = true;
  cluster.run_for(10min);
  b.computing = false;
  EXPECT_TRUE(a.departures.empty() && b.departures.empty());
  exchange_a_message(to_b, b);
}

TEST_F(TwoNodes, AJobThatWasSuspendedCarriesOnWithNoStorm) {
  const Node::Job& send = a.send(to_b, Tag{}, pattern(8 << 20, 1));
  const Node::Job& receive = b.receive(any_peer, any_tag, 8 << 20);
  ASSERT_TRUE(cluster.run_until([&] { return b.statistics().frames_received > 1000; }));
  Network::advance(10 * default_timeout);
  ASSERT_TRUE(cluster.finish_all());
  EXPECT_TRUE(receive.bytes == send.bytes);
  EXPECT_LE(a.statistics().frames_retransmitted, 2U);
}

TEST_F(TwoNodes, BothLearnOfAOneWayCutAndWhatFailedIsNeverDelivered) {
  exchange_a_message(to_b, b);
  cluster.network.blocks = [&](NetAddress from, NetAddress, std::size_t) { return from.ip == a.ip(); };
  const Node::Job& lost = a.send(to_b, Tag{1}, Payload(8), {.delivered = true});
  cluster.run_for(2 * default_timeout);
  EXPECT_EQ(lost.error(), Errc::peer_unreachable);
  EXPECT_EQ(b.departures.size(), 1U);

  cluster.network.blocks = nullptr;
  exchange_a_message(a.connect(b), b);
  EXPECT_FALSE(b.exchange.probe(any_peer, Tag{1}));
}

TEST(Simulator, WhatWasSentJustBeforeClosingArrivesThoughThePeerOpensAtTheSameMoment) {
  for_each_seed(300, [](std::uint64_t seed) {
    Cluster cluster(seed);
    cluster.network.faults = {.loss = 0.2, .jitter = 30us};
    Node& a = cluster.add();
    Node& b = cluster.add();
    const Peer to_a = b.connect(a);
    const Payload message = pattern(3000, seed);
    ASSERT_EQ(a.exchange.try_send(a.connect(b), Tag{1}, message, {}), Errc::ok);
    a.exchange.close();
    const Node::Job& receive = b.receive(to_a, Tag{1}, message.size());
    b.send(to_a, Tag{2}, {});
    ASSERT_TRUE(cluster.run_until([&] { return a.drained(); }));
    cluster.exit(a);
    ASSERT_TRUE(cluster.finish_all());
    ASSERT_EQ(receive.error(), Errc::ok);
    EXPECT_TRUE(receive.bytes == message);
  });
}

TEST(Simulator, APeerThatLeavesAndComesBackAtOnceIsANewPeer) {
  for_each_seed(200, [](std::uint64_t seed) {
    Cluster cluster(seed);
    cluster.network.faults = {.loss = 0.2, .jitter = 30us};
    Node& a = cluster.add();
    Node& b = cluster.add();
    ASSERT_EQ(a.exchange.try_send(a.connect(b), Tag{}, {}, {}), Errc::ok);
    const Node::Job& first = b.receive(any_peer, Tag{}, 0);
    ASSERT_TRUE(cluster.finish(first));
    b.exchange.disconnect(first.status->peer);
    b.exchange.advance();
    const Node::Job& send = b.send(b.connect(a), Tag{}, {});
    const Node::Job& receive = a.receive(any_peer, Tag{}, 0);
    ASSERT_TRUE(cluster.finish_all());
    ASSERT_EQ(send.error(), Errc::ok);
    ASSERT_EQ(a.departures.size(), 1U);
    ASSERT_NE(a.departures[0].peer, receive.status->peer);
  });
}

TEST(Host, AChecksumLeavesNoVectorStateToSlowTheApplication) {
#ifdef __x86_64__
  constexpr unsigned xsave_leaf = 0xd;
  constexpr unsigned tells_state_in_use = 1U << 2U;
  constexpr unsigned upper_halves = 1U << 2U | 1U << 6U;
  std::array<unsigned, 4> words{};
  auto& [low, unused, also_unused, high] = words;
  if (__get_cpuid_count(xsave_leaf, 1, &low, &unused, &also_unused, &high) == 0 ||
      (low & tells_state_in_use) == 0)
    GTEST_SKIP() << "this processor does not say which of its state is in use";
  // Switching threads may mark the state as used, but not each time.
  const std::vector<std::byte> frame(1472);
  unsigned always_in_use = upper_halves;
  for (int tries = 0; tries < 100; ++tries) {
    dataplane::crc32c(frame);
    asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(1) : "memory");
    always_in_use &= low;
  }
  EXPECT_EQ(always_in_use, 0);
#else
  GTEST_SKIP() << "only x86 has that state";
#endif
}

TEST(Host, AnIdleEngineIsPolledLessOftenAndAtOnceWhenStirred) {
  node::PollPace pace;
  Instant now{std::chrono::seconds(1)};
  const auto polls_due = [&](int calls) {
    int due = 0;
    for (int call = 0; call < calls; ++call) due += pace.due(now += std::chrono::nanoseconds(100)) ? 1 : 0;
    return due;
  };
  EXPECT_EQ(polls_due(320), 320);
  EXPECT_EQ(polls_due(1000), 50);
  pace.stir();
  EXPECT_EQ(polls_due(320), 320);
}

}  // namespace
}  // namespace sluice::test
