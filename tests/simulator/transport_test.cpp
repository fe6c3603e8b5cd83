// Speed, fairness and rails. Virtual time is the same on every machine, so figures can be held to their
// targets.
#include <gtest/gtest.h>

#include <set>

#include "dataplane/setup/pairing.hpp"
#include "dataplane/wire/frame.hpp"
#include "dataplane/wire/pacer.hpp"
#include "dataplane/wire/queue_gauge.hpp"
#include "dataplane/wire/received_frames.hpp"
#include "node/crossbar.hpp"
#include "tests/simulator/bare_engine.hpp"
#include "tests/simulator/scenarios.hpp"

namespace sluice::test {
namespace {

const RailSettings fast{.cable{.gigabits = 100, .mark_bytes = 100'000}};
const RailSettings fast_without_ecn{.cable{.gigabits = 100}};

TEST(Congestion, OneFlowFillsTheLinkAndKeepsItsQueueShort) {
  for (const RailSettings& rail : {fast, fast_without_ecn}) {
    const Sharing result = send_to_one_receiver(1, {.rail = rail, .warm_up = 1ms, .length = 3ms});
    EXPECT_GT(result.total, 0.95);
    EXPECT_LT(result.senders_p99, 5 * result.idle_round_trip);
  }
}

TEST(Congestion, RandomLossCostsLittleMoreThanWhatWasLost) {
  EXPECT_GT(send_to_one_receiver(1, {.warm_up = 1ms, .length = 3ms, .loss = 0.01}).total, 0.95);
}

TEST(Congestion, OneFlowFillsALongLink) {
  const Sharing result = send_to_one_receiver(1, {.rail{.frame_size = 8972, .cable{.gigabits = 10}},
                                                  .round_trip = 10ms,
                                                  .warm_up = 200ms,
                                                  .length = 100ms,
                                                  .message_bytes = 2 << 20,
                                                  .depth = 32});
  EXPECT_GT(result.total, 0.95);
}

TEST(Congestion, ManySendersShareOneReceiverFairlyAndSmallMessagesPass) {
  for (const RailSettings& rail : {fast, fast_without_ecn}) {
    const Sharing result =
        send_to_one_receiver(128, {.rail = rail, .warm_up = 3ms, .length = 12ms, .message_bytes = 128 << 10});
    EXPECT_GT(result.total, 0.9);
    EXPECT_GE(result.slowest_to_fastest, 0.5);
    EXPECT_LT(result.bystanders_p99, 10 * result.idle_round_trip);
    EXPECT_LT(result.senders_p99, 10 * result.idle_round_trip);
    EXPECT_EQ(result.overflows, 0U);
  }
}

TEST(Congestion, SendersThatBeginBehindAQueueTakeOnlyTheirShare) {
  const Sharing result = send_to_one_receiver(4, {.rail{.cable{.gigabits = 10}},
                                                  .warm_up = 50ms,
                                                  .length = 50ms,
                                                  .message_bytes = 128 << 10,
                                                  .stagger = 2ms});
  EXPECT_GE(result.slowest_to_fastest, 0.5);
}

TEST(Congestion, ACrowdThatArrivesOneByOneDoesNotPileQueueUponQueue) {
  const Sharing result = send_to_one_receiver(128, {.rail = fast_without_ecn,
                                                    .warm_up = 20ms,
                                                    .length = 12ms,
                                                    .message_bytes = 128 << 10,
                                                    .stagger = 100us});
  EXPECT_GT(result.total, 0.9);
  EXPECT_GE(result.slowest_to_fastest, 0.5);
  EXPECT_EQ(result.overflows, 0U);
}

TEST(Congestion, JumboFramesShareAShortBufferFairly) {
  const Sharing result =
      send_to_one_receiver(64, {.rail{.frame_size = 8972, .cable{.gigabits = 100, .buffer_bytes = 256 << 10}},
                                .warm_up = 3ms,
                                .length = 10ms,
                                .message_bytes = 128 << 10});
  EXPECT_GT(result.total, 0.9);
  EXPECT_GE(result.slowest_to_fastest, 0.5);
}

TEST(Congestion, OneLongRoundTripDoesNotHideOverflowForGood) {
  dataplane::QueueGauge gauge;
  gauge.sample(20us);
  gauge.sample(5ms);
  for (int lull = 0; lull < 50; ++lull) {
    gauge.lull_began();
    gauge.sample(40us);
    gauge.lost();
  }
  EXPECT_GE(gauge.room(), 20us);
  EXPECT_LE(gauge.room(), 27us);
}

TEST(Congestion, EachKeepsAQuarterBesideTcpAndTheQueueGoesWithIt) {
  struct Case {
    Duration round_trip;
    std::size_t buffer_frames;
    TcpKind kind;
    bool tcp_first;
  };
  for (const Case& each : {Case{2ms, 50, TcpKind::cubic, true}, Case{100us, 20, TcpKind::reno, false},
                           Case{2ms, 1000, TcpKind::cubic, false}, Case{20ms, 10, TcpKind::reno, true}}) {
    SCOPED_TRACE(each.buffer_frames);
    const Rivalry result =
        run_beside_tcp({.rail{.cable{.gigabits = 0.02, .buffer_bytes = each.buffer_frames * 1538}},
                        .round_trip = each.round_trip,
                        .warm_up = 0s,
                        .length = 6s,
                        .message_bytes = 256 << 10,
                        .depth = 16,
                        .stagger = 500ms},
                       each.tcp_first, each.kind);
    EXPECT_GT(result.sluice, 0.25);
    EXPECT_GT(result.tcp, 0.25);
    EXPECT_LT(result.round_trip_afterwards, each.round_trip + 3ms);
  }
}

TEST(Congestion, SendersOnASlowLinkDoNotTakeEachOtherForTcp) {
  const Sharing result = send_to_one_receiver(8, {.rail{.cable{.gigabits = 0.1}},
                                                  .round_trip = 2ms,
                                                  .warm_up = 3s,
                                                  .length = 1s,
                                                  .message_bytes = 128 << 10,
                                                  .stagger = 100ms});
  EXPECT_GT(result.total, 0.9);
  EXPECT_LT(result.bystanders_p99, 3 * result.idle_round_trip);
}

TEST(Congestion, BothDirectionsAreFilledAtOnce) {
  Cluster cluster(1);
  Node& a = cluster.add({.rails{fast}});
  Node& b = cluster.add({.rails{fast}});
  std::array<Stream, 2> streams{{{a, b, 256 << 10, 8}, {b, a, 256 << 10, 8}}};
  cluster.run_for(3ms);
  for (Stream& stream : streams) EXPECT_GT(share_of(fast, stream.take_bytes(), 3ms), 0.85);
  EXPECT_EQ(a.statistics().frames_retransmitted, 0U);
}

TEST(Congestion, AReceiverWithLittleRoomIsNotOverrunWhileItIsAway) {
  Cluster cluster(1);
  Node& a = cluster.add();
  Node& b = cluster.add({.rails{{.receive_bytes = 100 << 10, .cable{.gigabits = 25}}}});
  Stream stream(a, b, 256 << 10, 4);
  for (int turn = 0; turn < 20; ++turn) {
    b.paused = turn % 2 == 1;
    cluster.run_for(100us);
  }
  EXPECT_GT(stream.take_bytes(), 1U << 20U);
  EXPECT_EQ(cluster.network.overflows, 0U);
}

// A stream between two nodes, and small messages beside it.
class Paths : public testing::Test {
 protected:
  // They refer to a test's own variables, and nodes say goodbye after those have gone.
  void TearDown() override {
    cluster.network.blocks = nullptr;
    cluster.network.watches = nullptr;
  }

  void start(const std::vector<RailSettings>& rails) {
    a = &cluster.add({.rails = rails});
    b = &cluster.add({.rails = rails});
    stream.emplace(*a, *b, 256 << 10, 4);
    small.emplace(*a, *b);
    cluster.run_for(10ms);
    small->take_quantile(1);
  }

  // As a share of what a gigabit rail carries.
  double speed(Duration length) {
    stream->take_bytes();
    cluster.run_for(length);
    return share_of(gigabit, stream->take_bytes(), length);
  }

  [[nodiscard]] const dataplane::FrameCounters& counters(dataplane::RailIndex rail) const {
    return a->engine().counters(rail);
  }

  const RailSettings gigabit{.cable{.gigabits = 1}};
  Cluster cluster{1};
  Node* a = nullptr;
  Node* b = nullptr;
  std::optional<Stream> stream;
  std::optional<PingPong> small;
};

TEST_F(Paths, BulkIsStripedBySpeed) {
  start({gigabit, {.cable{.gigabits = 3}}});
  EXPECT_GT(speed(30ms), 3.6);
  EXPECT_NEAR(double(counters(1).tx_bytes.get()) / double(counters(0).tx_bytes.get()), 3, 0.4);
}

TEST_F(Paths, ASlowRailDoesNotHoldUpTheEndOfAMessage) {
  const auto time_of_a_message = [&](const std::vector<RailSettings>& rails) {
    Node& from = cluster.add({.rails = rails});
    Node& to = cluster.add({.rails = rails});
    Duration took{};
    for (int count = 0; count < 6; ++count) {
      const Instant began = Network::now();
      to.receive(any_peer, any_tag, 1 << 20);
      cluster.finish(from.send(from.connect(to), Tag{}, Payload(1 << 20)));
      took = Network::now() - began;
    }
    return took;
  };
  EXPECT_LT(time_of_a_message({fast, gigabit}), time_of_a_message({fast}) * 5 / 4);
}

TEST_F(Paths, TrafficLeavesAFailedRailAtOnceAndComesBack) {
  start({gigabit, gigabit});
  enum Fault { both_ways, outward, inward, device, fault_count };
  for (int count = 0; count < 2 * fault_count; ++count) {
    SCOPED_TRACE(count);
    const auto rail = static_cast<dataplane::RailIndex>(count % 2);
    const int fault = count / 2;
    const Ipv4 end = rail_ip(a->ip(), rail);
    cluster.network.jammed = [=](Ipv4 ip) { return fault == device && ip == end; };
    cluster.network.blocks = [=](NetAddress from, NetAddress to, std::size_t) {
      return (from.ip == end && fault != inward) || (to.ip == end && fault != outward);
    };
    cluster.run_for(50ms);
    EXPECT_EQ(counters(rail).paths_down.get(), 1U);
    EXPECT_GT(speed(20ms), 0.8);
    EXPECT_LT(small->take_quantile(1), 50ms);

    cluster.network.jammed = nullptr;
    cluster.network.blocks = nullptr;
    ASSERT_TRUE(cluster.wait_until([&] { return counters(rail).paths_down.get() == 0; }, 110ms));
    cluster.run_for(10ms);
    EXPECT_GT(speed(20ms), 1.6);
    EXPECT_EQ(counters(rail).rejoins.get(), fault + 1U);
  }
}

TEST_F(Paths, ARailThatFailsWhileIdleIsLeftBeforeTheNextMessage) {
  a = &cluster.add({.rails{gigabit, gigabit}});
  b = &cluster.add({.rails{gigabit, gigabit}});
  ASSERT_TRUE(cluster.finish(a->send(a->connect(*b), Tag{}, {})));
  for (const dataplane::RailIndex rail : std::array<dataplane::RailIndex, 2>{0, 1}) {
    cluster.network.blocks = [=](NetAddress, NetAddress to, std::size_t) { return rail_of(to.ip) == rail; };
    cluster.run_for(2 * default_timeout);
    EXPECT_EQ(counters(rail).paths_down.get(), 1U);
    const Node::Job& send = a->send(a->connect(*b), Tag{}, {}, {.delivered = true});
    cluster.run_for(100us);
    EXPECT_EQ(send.error(), Errc::ok);
  }
  EXPECT_TRUE(a->departures.empty() && b->departures.empty());
}

TEST_F(Paths, AConnectionIsMadeThoughTheRailThatItsAddressNamesIsDead) {
  cluster.network.blocks = [](NetAddress, NetAddress to, std::size_t) { return rail_of(to.ip) == 0; };
  start({gigabit, gigabit});
  cluster.run_for(20ms);
  EXPECT_GT(speed(20ms), 0.8);
  cluster.network.blocks = nullptr;
  cluster.run_for(200ms);
  EXPECT_GT(speed(20ms), 1.6);
}

TEST_F(Paths, APeersOtherRailIsGuessedOnlyWhereOurOwnAreNumberedAlike) {
  const auto twin = [](std::uint32_t other, std::uint16_t port, std::uint32_t peer) {
    using dataplane::chunk::RailOffer;
    return dataplane::twin_address(RailOffer{Ipv4{0x0a000105}, 1, 24, 0, 1472, 0},
                                   RailOffer{Ipv4{other}, port, 24, 0, 1472, 0}, {Ipv4{peer}, 7});
  };
  EXPECT_EQ(twin(0xc0a80205, 1, 0x0a000109), (NetAddress{Ipv4{0xc0a80209}, 7}));
  EXPECT_FALSE(twin(0xc0a80206, 1, 0x0a000109));
  EXPECT_FALSE(twin(0xc0a80205, 2, 0x0a000109));
  EXPECT_FALSE(twin(0xc0a80205, 1, 0x0a000309));
  EXPECT_FALSE(twin(0x0a000105, 1, 0x0a000109));
}

TEST_F(Paths, ARestartIsNoticedAtOnceThoughThePathHadMovedToAnotherPort) {
  a = &cluster.add();
  b = &cluster.add();
  const Peer peer = a->connect(*b);
  ASSERT_TRUE(cluster.finish(a->send(peer, Tag{}, {})));
  cluster.network.blocks = [&](NetAddress from, NetAddress, std::size_t) {
    return from == a->locator().net();
  };
  ASSERT_TRUE(cluster.finish(a->send(peer, Tag{}, {}, {.delivered = true})));
  cluster.run_for(1ms);
  ASSERT_EQ(counters(0).port_changes.get(), 1U);
  cluster.network.blocks = nullptr;

  const Ipv4 ip = b->ip();
  cluster.kill(*b);
  cluster.add_at(ip);
  const Node::Job& send = a->send(peer, Tag{}, {}, {.delivered = true});
  cluster.run_for(50ms);
  EXPECT_EQ(send.error(), Errc::peer_died);
}

TEST_F(Paths, APausedPeerMovesNothing) {
  start({gigabit, gigabit});
  b->paused = true;
  cluster.run_for(1s);
  b->paused = false;
  EXPECT_GT(speed(30ms), 1.5);
  for (const dataplane::RailIndex rail : std::array<dataplane::RailIndex, 2>{0, 1}) {
    EXPECT_EQ(counters(rail).failovers.get(), 0U);
    EXPECT_EQ(counters(rail).port_changes.get(), 0U);
  }
}

TEST_F(Paths, RailsArePairedBySubnetWhateverTheirOrder) {
  using namespace dataplane;
  const auto rail = [](std::uint32_t ip, std::uint8_t network = 0) {
    return chunk::RailOffer{Ipv4{ip}, 1, 24, network, 1472, 0};
  };
  const RailOffers ours{rail(0x0a000101), rail(0x0a000201), rail(0x0a000301, 7), rail(0x0a000401)};
  const RailOffers theirs{rail(0x0a000202), rail(0x0a000302), rail(0x0a000102)};
  const PathPlans here = pair_rails(ours, theirs, true, {{theirs[0].ip, 1}, 1}, 0);
  const PathPlans there = pair_rails(theirs, ours, false, {{ours[1].ip, 1}, 0}, 1);
  ASSERT_EQ(here.count, 3);
  ASSERT_EQ(there.count, 3);
  EXPECT_EQ(here.proven, there.proven);
  for (PathId id = 0; id < here.count; ++id) {
    EXPECT_EQ(raw(here.paths[id].remote.ip), raw(theirs[there.paths[id].rail].ip));
    EXPECT_EQ(raw(there.paths[id].remote.ip), raw(ours[here.paths[id].rail].ip));
    EXPECT_EQ(here.paths[id].rail, (std::array{0, 1, 3}[id]));
  }
}

TEST_F(Paths, AWayThatDropsEverythingIsLeftInEitherDirection) {
  start({gigabit});
  for (const Node* end : {a, b}) {
    cluster.network.blocks = [end](NetAddress from, NetAddress, std::size_t) {
      return from == end->locator().net();
    };
    cluster.run_for(50ms);
    EXPECT_GT(speed(20ms), 0.8);
    EXPECT_GE(end->engine().counters(0).port_changes.get(), 1U);
  }
}

TEST_F(Paths, AWayThatKeepsLosingFramesIsLeft) {
  start({gigabit});
  cluster.network.blocks = [&](NetAddress from, NetAddress, std::size_t) {
    return from == a->locator().net() && cluster.network.chance(0.02);
  };
  cluster.run_for(50ms);
  const std::uint64_t lost = counters(0).lost_frames.get();
  cluster.run_for(50ms);
  EXPECT_EQ(counters(0).port_changes.get(), 1U);
  EXPECT_EQ(counters(0).lost_frames.get(), lost);
}

TEST_F(Paths, AConnectionIsMadeThoughTheFirstWayDropsEverything) {
  cluster.network.blocks = [](NetAddress from, NetAddress, std::size_t) { return from.port == default_port; };
  start({gigabit});
  cluster.run_for(500ms);
  EXPECT_GT(speed(20ms), 0.8);
}

TEST_F(Paths, AHandshakeEndsThoughItsWayFailsBeforeTheLastHello) {
  a = &cluster.add();
  b = &cluster.add();
  int frames = 0;
  cluster.network.blocks = [&](NetAddress from, NetAddress, std::size_t) {
    return ++frames > 2 && from.port == default_port;
  };
  const Node::Job& send = a->send(a->connect(*b), Tag{}, {});
  cluster.run_for(500ms);
  EXPECT_EQ(send.error(), Errc::ok);
}

TEST_F(Paths, AHalfMadeConnectionAnswersNoFrameWithALargerOne) {
  using namespace dataplane;
  a = &cluster.add();
  b = &cluster.add();
  Payload probe;
  std::vector<std::size_t> answers;
  cluster.network.watches = [&](NetAddress from, NetAddress, Bytes frame) {
    if (load<FrameHeader>(frame.data()).flags == frame_flag::ack_now)
      probe.assign(frame.begin(), frame.end());
    if (from.ip == b->ip()) answers.push_back(frame.size());
  };
  cluster.network.blocks = [&](NetAddress from, NetAddress, std::size_t) {
    return from.ip == a->ip() && !answers.empty();
  };
  a->send(a->connect(*b), Tag{}, {});
  ASSERT_TRUE(cluster.wait_until([&] { return !probe.empty(); }));
  a->paused = true;
  answers.clear();

  // The frame as it was sent, and then with less and less of its padding.
  const std::size_t whole = probe.size();
  for (; probe.size() >= reset_frame_size; probe.pop_back()) {
    add_checksum(probe);
    cluster.network.inject(a->locator().net(), b->locator().net(), probe);
    cluster.run_for(1ms);
  }
  EXPECT_EQ(answers, std::vector{whole});
}

TEST_F(Paths, TrafficResumesWhenAFirewallHasForgottenAnIdleFlow) {
  a = &cluster.add();
  b = &cluster.add();
  ASSERT_TRUE(cluster.finish(a->send(a->connect(*b), Tag{}, {})));
  cluster.run_for(1s);
  // It lets in only what answers a frame that went out.
  bool remembers = false;
  cluster.network.blocks = [&](NetAddress from, NetAddress, std::size_t) {
    remembers = remembers || from == a->locator().net();
    return from.ip == b->ip() && (!remembers || from.port != default_port);
  };
  const Node::Job& send = b->send(b->connect(*a), Tag{}, {}, {.delivered = true});
  ASSERT_TRUE(cluster.finish(send));
  EXPECT_EQ(send.error(), Errc::ok);
}

TEST_F(Paths, ProbesFindTheLargestFrameThatAHopCarriesAndThatItHasGone) {
  start({{.frame_size = 8972, .cable{.gigabits = 1}}});
  const auto frame_size = [&] { return a->engine().report_paths().at(0).frame_size; };
  for (const std::size_t widest : {4321, 1400, 600}) {
    cluster.network.blocks = [=](NetAddress, NetAddress, std::size_t size) { return size > widest; };
    EXPECT_TRUE(cluster.wait_until([&] { return frame_size() == widest; }, 200ms)) << frame_size();
  }
  EXPECT_GT(speed(20ms), 0.7);
  cluster.network.blocks = nullptr;
  Network::advance(1min);
  EXPECT_TRUE(cluster.wait_until([&] { return frame_size() == 8972; }, 200ms));
}

// Two ports on each of two engines.
class Tenants : public testing::Test {
 protected:
  Tenants() {
    for (std::size_t index = 0; index < 2; ++index) {
      ports[index] = from.attach(senders[index]);
      target_ports[index] = to.attach(receivers[index]);
      targets[index] = to->locator(target_ports[index]);
    }
  }

  ChannelId open(std::size_t tenant) {
    const ChannelId channel = from->open(ports[tenant], targets[tenant]);
    cluster.run_for(1ms);
    return channel;
  }

  void push(std::size_t tenant, ChannelId channel, std::size_t size) {
    const SinkId sink = to->open_sink(receivers[tenant].last_accepted, std::span(memory).first(size), {});
    from->push(channel, sink, 0, std::span(memory).first(size), {});
  }

  struct Stoppable : CountingListener {
    std::size_t deliver(ChannelId channel, Bytes bytes) override {
      return stopped ? 0 : CountingListener::deliver(channel, bytes);
    }
    bool stopped = false;
  };

  std::array<CountingListener, 2> senders;
  std::array<Stoppable, 2> receivers;
  Payload memory = Payload(1 << 20);
  Cluster cluster{1};
  NodeSettings settings{.rails{{.cable{.gigabits = 10}}}, .engine{.port_credit_bytes = 256 << 10}};
  BareEngine& from = cluster.add_machine<BareEngine>(settings);
  BareEngine& to = cluster.add_machine<BareEngine>(settings);
  std::array<dataplane::PortId, 2> ports{};
  std::array<dataplane::PortId, 2> target_ports{};
  std::array<Locator, 2> targets;
};

TEST_F(Tenants, ManyPushesEarnNoMoreThanOne) {
  const std::array channels{open(0), open(1)};
  for (int count = 0; count < 64; ++count) push(0, channels[0], 256 << 10);
  push(1, channels[1], 1 << 20);
  ASSERT_TRUE(cluster.wait_until([&] { return receivers[1].sinks_filled == 1; }));
  EXPECT_LE(receivers[0].sinks_filled, 5U);
}

TEST_F(Tenants, AfterAGapBesideAFloodAPortMakesUpForItButOnlyForAFewMegabytes) {
  const std::array channels{open(0), open(1)};
  for (int count = 0; count < 64; ++count) push(0, channels[0], 1 << 20);
  ASSERT_TRUE(cluster.wait_until([&] { return receivers[0].sinks_filled == 10; }));
  for (int count = 0; count < 8; ++count) push(1, channels[1], 1 << 20);
  ASSERT_TRUE(cluster.wait_until([&] { return receivers[1].sinks_filled == 3; }));
  EXPECT_EQ(receivers[0].sinks_filled, 10U);
  ASSERT_TRUE(cluster.wait_until([&] { return receivers[1].sinks_filled == 8; }));
  EXPECT_GE(receivers[0].sinks_filled, 12U);
}

TEST_F(Tenants, AFloodOfRecordsLeavesBulkHalfTheLink) {
  const std::array channels{open(0), open(1)};
  push(1, channels[1], 1 << 20);
  ASSERT_TRUE(cluster.run_until(
      [&] {
        while (from.send(channels[0], 1000)) {
        }
        return receivers[1].sinks_filled == 1;
      },
      10ms));
  EXPECT_LT(receivers[0].delivered, 1200U << 10U);
}

TEST_F(Tenants, AStoppedClientCostsBoundedMemoryAndSlowsNoOther) {
  const std::array channels{open(0), open(0), open(1)};
  receivers[0].stopped = true;
  const auto flood = [&] {
    for (const ChannelId channel : channels) {
      while (from.send(channel, 1000)) {
      }
    }
    return false;
  };
  cluster.run_until(flood, 5ms);
  EXPECT_GT(share_of(settings.rails[0], receivers[1].delivered, 5ms), 0.8);
  cluster.run_for(3 * default_timeout);
  EXPECT_LE(to->counters().blocks_in_use.get(), settings.engine.port_credit_bytes / (32 << 10) + 4);
  EXPECT_EQ(to->counters().channels.get(), 3U);
}

TEST_F(Tenants, TheChannelsOfADeadPeerCannotHoldAllOfAPortsCredit) {
  auto& doomed = cluster.add_machine<BareEngine>(settings);
  const dataplane::PortId port = doomed.attach(senders[1]);
  for (int count = 0; count < 100; ++count) doomed->open(port, targets[0]);
  cluster.run_for(1ms);
  cluster.kill(doomed);
  from.send(open(0), 10'000);
  EXPECT_TRUE(cluster.wait_until([&] { return receivers[0].delivered == 10'000; }, 1ms));
}

TEST_F(Tenants, AnOpenWaitsOnlyForAClosingChannelBetweenTheSameEndpoints) {
  constexpr std::size_t count = 2000;
  const ChannelId lingering = open(0);
  receivers[0].stopped = true;
  while (from.send(lingering, 1000)) {
  }
  from->close(lingering, Errc::peer_closed);
  from->open(ports[0], targets[0]);
  from->open(ports[0], targets[1]);
  for (std::size_t opened = 0; opened < count; ++opened) from->open(ports[1], targets[0]);
  cluster.run_for(10ms);
  EXPECT_EQ(to->counters().channels.get(), count + 2);

  const ChannelId before = receivers[0].last_accepted;
  receivers[0].stopped = false;
  to->resume(target_ports[0]);
  cluster.run_for(10ms);
  EXPECT_NE(receivers[0].last_accepted, before);
  EXPECT_EQ(to->counters().channels.get(), count + 2);
}

// A scan of the closing channels for each of these would take minutes.
TEST_F(Tenants, ThousandsOfChannelsCloseAndOpenAgainAtOnce) {
  std::vector<ChannelId> channels(30'000);
  for (int round = 0; round < 2; ++round) {
    for (ChannelId& channel : channels) {
      if (round != 0) from->close(channel, Errc::peer_closed);
      channel = from->open(ports[0], targets[0]);
    }
    cluster.run_for(100ms);
    EXPECT_EQ(from->counters().channels.get(), channels.size());
    EXPECT_EQ(to->counters().channels.get(), channels.size());
  }
}

TEST(Cores, OneThatRelaysToAJammedDeviceMaySleepAndLaterSendsWhatWaited) {
  Network network(1);
  std::array<hw::Queues, 1> rails;
  rails[0].push_back(network.make_rail({Ipv4{1}, default_port}, {}));
  node::Crossbar crossbar(rails, 2);
  hw::Driver& relay = *crossbar.station(0).rails()[0];
  hw::Driver& sender = *crossbar.station(1).rails()[0];
  sender.reserve()[0].size = 100;
  sender.transmit(1);
  EXPECT_FALSE(crossbar.station(0).prepare_sleep());

  network.jammed = [](Ipv4) { return true; };
  relay.receive();
  EXPECT_TRUE(crossbar.station(0).prepare_sleep());
  EXPECT_LT(relay.wait_descriptor(), 0);
  network.jammed = nullptr;
  relay.receive();
  EXPECT_EQ(crossbar.station(0).take_work(), 1U);
  EXPECT_GE(relay.wait_descriptor(), 0);
}

TEST(Pacer, FramesThatPassWithoutLeaveRunUpNoDebt) {
  dataplane::Pacer pacer;
  const Instant now{1h};
  pacer.set_rate(1000, 10us, {});
  for (int count = 0; count < 1000; ++count) pacer.sent(1000, now);
  EXPECT_FALSE(pacer.allows(now));
  EXPECT_TRUE(pacer.allows(now + 20us));
}

TEST_F(Tenants, AWrongAddressFailsOnlyTheChannelThatNamedIt) {
  Node& stranger = cluster.add();
  std::array wrong{targets[0], targets[0]};
  wrong[0].port = 1;
  wrong[1].ip = stranger.ip();
  cluster.network.blocks = [&](NetAddress, NetAddress at, std::size_t) { return at == targets[1].net(); };
  for (const Locator& locator : wrong) from->open(ports[0], locator);
  from.send(from->open(ports[1], targets[1]), 8);
  cluster.run_for(1s);
  EXPECT_EQ(senders[0].last_cause, Errc::peer_died);
  cluster.network.blocks = nullptr;
  cluster.run_for(1s);
  EXPECT_EQ(senders[1].last_cause, Errc::ok);
  EXPECT_EQ(receivers[1].delivered, 8U);
}

TEST_F(Tenants, ANameIsFoundThoughTheFirstWayDropsEverythingInEitherDirection) {
  to->publish(to.attach(receivers[0]), "name", "", {});
  for (const Locator& end : {from->locator(ports[0]), targets[0]}) {
    cluster.network.blocks = [end](NetAddress source, NetAddress, std::size_t) {
      return source == end.net();
    };
    senders[0].last_answer = Errc::would_block;
    from->lookup(ports[0], targets[0].net(), "name", "", 1s, {});
    cluster.run_for(20ms);
    EXPECT_EQ(senders[0].last_answer, Errc::ok);
  }
}

TEST(Scale, AllToAll) { all_to_all(48); }

TEST(Scale, AnIdleConnectionCostsUnderAKibibyte) { EXPECT_LT(measure_connection(1000, 1), 1024); }

TEST(Scale, ChannelsFitEightThousandToAMebibyte) {
  constexpr std::size_t ranks = 64;
  constexpr std::size_t peers = 25;
  for (const Opener opener : {Opener::peers, Opener::ourselves})
    EXPECT_LT(measure_channels(peers, ranks, opener), peers * ranks * ranks * (1 << 20) / 8000);
}

TEST(ReceivedFrames, NeverTakeANumberTwiceHoweverFarNumbersJump) {
  for_each_seed(20, [](std::uint64_t seed) {
    std::mt19937_64 random(seed);
    dataplane::ReceivedFrames received;
    std::set<std::uint64_t> taken;
    std::uint64_t front = 100;
    for (int count = 0; count < 2000; ++count) {
      front += random() % 100 == 0 ? random() % 100'000 : 1;
      const std::uint64_t number = front - random() % 8;
      if (!received.is_new(number)) continue;
      ASSERT_TRUE(taken.insert(number).second);
      received.add(number);
      ASSERT_EQ(received.end(), *taken.rbegin() + 1);
    }
    EXPECT_GT(taken.size(), 1000U);
  });
}

}  // namespace
}  // namespace sluice::test
