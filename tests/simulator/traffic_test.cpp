// Messages through a network that loses, repeats, reorders and damages frames.
#include <gtest/gtest.h>

#include "tests/simulator/heap.hpp"
#include "tests/simulator/node.hpp"

namespace sluice::test {
namespace {

Faults some_faults(Network& network) {
  const auto up_to = [&](double most) {
    return network.chance(0.3) ? 0 : most * double(network.below(100)) / 100;
  };
  return {.loss = up_to(0.15),
          .duplication = up_to(0.1),
          .corruption = up_to(0.05),
          .backed_up = up_to(0.2),
          .jitter = network.chance(0.3) ? 0us : 1us * static_cast<int>(network.below(200))};
}

std::size_t some_size(Network& network) {
  constexpr std::array<std::size_t, 8> bounds{1, 40, 40, 300, 3000, 17'000, 40'000, 300'000};
  return network.below(bounds[network.below(bounds.size())]);
}

// A stream of messages between each pair of nodes, received early or late, in order.
struct Workload {
  struct Flow {
    Node* from;
    Node* to;
    std::vector<Node::Job*> sends;
    std::vector<Node::Job*> receives;
  };

  Workload(Cluster& cluster, const std::vector<Node*>& nodes, int messages) {
    Network& network = cluster.network;
    for (Node* from : nodes) {
      for (Node* to : nodes) {
        if (from != to) flows.push_back({from, to});
      }
    }
    for (int count = 0; count < messages; ++count) {
      Flow& flow = flows[network.below(flows.size())];
      const SendOptions options{.synchronous = network.chance(0.1), .delivered = network.chance(0.1)};
      flow.sends.push_back(&flow.from->send(flow.from->connect(*flow.to), Tag{flow.sends.size()},
                                            pattern(some_size(network), count), options));
      if (network.chance(0.3)) catch_up(flows[network.below(flows.size())]);
      if (network.chance(0.2)) cluster.run_for(1us * static_cast<int>(network.below(100)));
    }
    for (Flow& flow : flows) catch_up(flow);
  }

  static void catch_up(Flow& flow) {
    while (flow.receives.size() < flow.sends.size()) {
      const std::size_t size = flow.sends[flow.receives.size()]->bytes.size();
      flow.receives.push_back(&flow.to->receive(flow.to->connect(*flow.from), any_tag, size));
    }
  }

  void check() const {
    for (const Flow& flow : flows) {
      for (std::size_t at = 0; at < flow.sends.size(); ++at) {
        ASSERT_EQ(flow.sends[at]->error(), Errc::ok);
        ASSERT_EQ(flow.receives[at]->error(), Errc::ok);
        ASSERT_EQ(flow.receives[at]->status->tag, Tag{at});
        ASSERT_TRUE(flow.receives[at]->bytes == flow.sends[at]->bytes) << "message " << at;
      }
    }
  }

  std::vector<Flow> flows;
};

void exchange_under_faults(std::uint64_t seed, NodeSettings settings) {
  Cluster cluster(seed);
  Network& network = cluster.network;
  network.faults = some_faults(network);
  if (network.chance(0.3)) settings.engine.port_credit_bytes = 24 << 10;
  if (network.chance(0.3)) settings.matching.unexpected_bytes = 64 << 10;
  std::vector<Node*> nodes(2 + network.below(3));
  for (Node*& node : nodes) {
    settings.rails[0].frame_size = std::array{512U, 1472U, 1472U, 8972U}[network.below(4)];
    node = &cluster.add(settings);
  }

  const Workload workload(cluster, nodes, 150);
  ASSERT_TRUE(cluster.finish_all());
  workload.check();
  for (Node* node : nodes) {
    EXPECT_TRUE(node->departures.empty());
    EXPECT_EQ(node->statistics().unexpected_messages, 0U);
    node->exchange.close();
  }
  EXPECT_TRUE(cluster.run_until(
      [&] { return std::all_of(nodes.begin(), nodes.end(), [](Node* node) { return node->drained(); }); },
      5s));
}

TEST(Simulator, EachMessageArrivesOnceInOrderAndWhole) {
  for_each_seed(20, [](std::uint64_t seed) { exchange_under_faults(seed, {}); });
}

TEST(Simulator, OrderAndDeliveryHoldWhenCountersWrap) {
  for_each_seed(10, [](std::uint64_t seed) {
    NodeSettings settings;
    settings.engine.first_frame_number = (1ULL << 32U) - 50;
    settings.engine.first_generation = settings.matching.first_generation = ~0U - 3;
    exchange_under_faults(seed, settings);
  });
}

TEST(Simulator, ASeedRepeatsItself) {
  const auto frames_and_time = [] {
    Cluster cluster(7);
    cluster.network.faults = {.loss = 0.05, .jitter = 20us};
    Node& a = cluster.add();
    const Workload workload(cluster, {&a, &cluster.add()}, 100);
    EXPECT_TRUE(cluster.finish_all());
    EXPECT_GT(a.statistics().frames_retransmitted, 0U);
    return std::pair(a.statistics().frames_sent, Network::now());
  };
  EXPECT_EQ(frames_and_time(), frames_and_time());
}

TEST(Simulator, OnlyWhatWasLostIsSentAgain) {
  for (const double loss : {0.0, 0.01}) {
    Cluster cluster(1);
    cluster.network.faults.loss = loss;
    Node& a = cluster.add();
    Node& b = cluster.add();
    const Node::Job& send = a.send(a.connect(b), Tag{}, pattern(16 << 20, 1));
    const Node::Job& receive = b.receive(any_peer, any_tag, 16 << 20);
    ASSERT_TRUE(cluster.finish_all());
    EXPECT_TRUE(receive.bytes == send.bytes);
    EXPECT_LE(double(a.statistics().frames_retransmitted), 2 * loss * double(a.statistics().frames_sent));
  }
}

TEST(Simulator, SmallMessagesShareFramesAndALoneOneLeavesAtOnce) {
  Cluster cluster(1);
  Node& a = cluster.add();
  Node& b = cluster.add();
  const Peer peer = a.connect(b);
  ASSERT_TRUE(cluster.finish(a.send(peer, Tag{}, {})));
  cluster.run_for(1ms);

  const std::uint64_t before = a.statistics().frames_sent;
  a.send(peer, Tag{}, Payload(8));
  EXPECT_EQ(a.statistics().frames_sent, before + 1);
  for (int count = 1; count < 1000; ++count) a.send(peer, Tag{}, Payload(8));
  ASSERT_TRUE(cluster.run_until([&] { return b.statistics().unexpected_messages == 1001; }));
  EXPECT_LT(a.statistics().frames_sent, before + 25);
}

TEST(Simulator, NothingIsAllocatedForEachFrame) {
  Cluster cluster(1);
  Node& a = cluster.add();
  Node& b = cluster.add();
  const Peer peer = a.connect(b);
  std::size_t allocated = 0;
  std::uint64_t frames = 0;
  for (int round = 0; round < 3; ++round) {
    for (int count = 0; count <= 200; ++count) {
      const std::size_t size = count == 200 ? 8 << 20 : 1000;
      a.send(peer, Tag{}, Payload(size));
      b.receive(any_peer, any_tag, size);
    }
    const std::size_t allocations_before = allocations();
    const std::uint64_t frames_before = b.statistics().frames_received;
    ASSERT_TRUE(cluster.finish_all());
    allocated = allocations() - allocations_before;
    frames = b.statistics().frames_received - frames_before;
  }
  EXPECT_GT(frames, 5000U);
  EXPECT_LT(allocated, 10U);  // those of one rendezvous
}

TEST(Simulator, ManySendersShareOneReceiversCredit) {
  Cluster cluster(1);
  Node& receiver = cluster.add({.engine{.port_credit_bytes = 32 << 10}});
  for (int count = 0; count < 32; ++count) {
    Node& sender = cluster.add();
    for (int message = 0; message < 20; ++message) {
      sender.send(sender.connect(receiver), Tag{}, Payload(5000));
      receiver.receive(any_peer, any_tag, 5000);
    }
  }
  ASSERT_TRUE(cluster.finish_all());
  EXPECT_EQ(receiver.statistics().engine.bytes_received, 32U * 20 * 5000);
}

// Sends with try_send until `count` have gone, and then one with tag 1.
struct Flood {
  bool more() {
    while (sent < count && from.exchange.try_send(peer, Tag{0}, message, {}) == Errc::ok) ++sent;
    if (sent == count && from.exchange.try_send(peer, Tag{1}, {}, {}) == Errc::ok) ++sent;
    return sent <= count;
  }

  Node& from;
  Peer peer;
  std::size_t count;
  Payload message;
  std::size_t sent = 0;
};

TEST(Simulator, AFloodFromManySendersIsHeldBackAndLosesNothing) {
  Cluster cluster(1);
  Node& receiver = cluster.add({.matching{.unexpected_messages = 100'000}});
  std::vector<Flood> floods;
  while (floods.size() < 40) {
    Node& sender = cluster.add();
    floods.push_back({sender, sender.connect(receiver), 1'000'000});
  }
  cluster.run_until([&] { return !std::all_of(floods.begin(), floods.end(), std::mem_fn(&Flood::more)); },
                    1s);
  std::size_t sent = 0;
  for (const Flood& flood : floods) sent += flood.sent;
  EXPECT_EQ(receiver.statistics().unexpected_messages, sent);
  EXPECT_LT(sent, 100'000U);
  EXPECT_TRUE(receiver.departures.empty());
}

TEST(Simulator, AWantedMessageBehindEitherBudgetArrivesWhileAnotherPeersAreTaken) {
  for (const std::size_t size : {0, 4000}) {
    Cluster cluster(1);
    const NodeSettings frugal{.matching{.unexpected_bytes = 1 << 20, .unexpected_messages = 64'000}};
    Node& receiver = cluster.add(frugal);
    Node& sender = cluster.add(frugal);
    Node& other = cluster.add();
    Flood flood{sender, sender.connect(receiver), size == 0 ? 50'000U : 2000U, Payload(size)};
    const Node::Job& wanted = receiver.receive(receiver.connect(sender), Tag{1}, 0);
    for (int beat = 0; beat < 20; ++beat) {
      other.send(other.connect(receiver), Tag{2}, {});
      cluster.run_until([&] { return !flood.more(); }, 50ms);
      cluster.run_for(1ms);
      receiver.receive(any_peer, Tag{2}, 0);
    }
    EXPECT_EQ(wanted.error(), Errc::ok) << size;
  }
}

TEST(Simulator, TrafficPassesAHopThatDropsLargeFrames) {
  Cluster cluster(1);
  cluster.network.blocks = [](NetAddress, NetAddress, std::size_t size) { return size > 1300; };
  const Workload workload(
      cluster, {&cluster.add({.rails{{.frame_size = 8972}}}), &cluster.add({.rails{{.frame_size = 8972}}})},
      100);
  ASSERT_TRUE(cluster.finish_all());
  workload.check();
}

// What such frames say cannot be told from the truth, so only safety is checked, under the sanitizers too.
TEST(Simulator, ForgedFramesCrashNothingAndEveryOperationEndsOnce) {
  for_each_seed(40, [](std::uint64_t seed) {
    Cluster cluster(seed);
    cluster.network.faults = {.forgery = 0.02, .jitter = 10us};
    const std::vector<Node*> nodes{&cluster.add(), &cluster.add(), &cluster.add()};
    const Workload workload(cluster, nodes, 100);
    cluster.run_for(20ms);
    for (Node* node : nodes) node->exchange.close();
    ASSERT_TRUE(cluster.finish_all());
    for (const Workload::Flow& flow : workload.flows) {
      for (const Node::Job* job : flow.sends) ASSERT_EQ(job->completions, 1);
      for (const Node::Job* job : flow.receives) ASSERT_EQ(job->completions, 1);
    }
  });
}

TEST(Simulator, NoLateFrameWritesToAReceiveThatTimedOut) {
  for_each_seed(20, [](std::uint64_t seed) {
    Cluster cluster(seed);
    Node& a = cluster.add();
    Node& b = cluster.add();
    const Peer peer = a.connect(b);
    ASSERT_TRUE(cluster.finish(a.send(peer, Tag{0}, {})));
    cluster.network.faults = {.loss = 0.05, .duplication = 0.3, .jitter = 200us};
    const Node::Job& send = a.send(peer, Tag{1}, pattern(2 << 20, seed));
    Node::Job& receive = b.receive(any_peer, Tag{1}, 2 << 20, Network::now() + 3ms);
    ASSERT_TRUE(cluster.finish(receive));
    ASSERT_EQ(receive.error(), Errc::timed_out);
    const Payload as_left = receive.bytes;
    cluster.run_for(100ms);
    EXPECT_TRUE(receive.bytes == as_left);
    EXPECT_EQ(send.error(),
              receive.status->may_have_taken_effect ? Errc::abandoned_by_peer : Errc::would_block);
  });
}

TEST(Simulator, ACancelThatRacesWithTheMatchEndsOneWayAtBothEnds) {
  std::array<int, 2> outcomes{};
  for_each_seed(60, [&](std::uint64_t seed) {
    Cluster cluster(seed);
    Node& a = cluster.add();
    Node& b = cluster.add();
    const Peer peer = a.connect(b);
    ASSERT_TRUE(cluster.finish(a.send(peer, Tag{0}, {})));
    cluster.network.faults = {.loss = 0.1, .jitter = 20us};
    const Node::Job& send = a.send(peer, Tag{1}, pattern(50'000, seed));
    a.exchange.cancel(send.ticket);
    cluster.run_for(1us * static_cast<int>(cluster.network.below(60)));
    const Node::Job& receive = b.receive(any_peer, Tag{1}, 50'000);
    cluster.run_for(1s);
    ASSERT_EQ(send.completions, 1);
    const bool cancelled = send.error() == Errc::cancelled;
    ++outcomes[cancelled ? 1 : 0];
    EXPECT_EQ(receive.completions, cancelled ? 0 : 1);
    EXPECT_TRUE(cancelled || (send.error() == Errc::ok && receive.bytes == send.bytes));
  });
  EXPECT_GT(outcomes[0], 0);
  EXPECT_GT(outcomes[1], 0);
}

}  // namespace
}  // namespace sluice::test
