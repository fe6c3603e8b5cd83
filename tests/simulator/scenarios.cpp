#include "tests/simulator/scenarios.hpp"

#include <gtest/gtest.h>

#include <numeric>

#include "tests/simulator/bare_engine.hpp"
#include "tests/simulator/heap.hpp"

namespace sluice::test {
namespace {

// An engine with a channel from each of many others.
struct Hub {
  Hub(std::size_t peers, std::size_t rails) : settings{.rails = std::vector<RailSettings>(rails)} {
    while (spokes.size() < peers) spokes.push_back(&cluster.add_machine<BareEngine>(settings));
  }

  // What goes with it is what it had.
  std::size_t weigh_and_remove() {
    const std::size_t before = heap_bytes();
    cluster.kill(centre);
    return before - heap_bytes();
  }

  CountingListener at_centre;
  CountingListener at_spokes;
  Cluster cluster{1};
  NodeSettings settings;
  BareEngine& centre = cluster.add_machine<BareEngine>(settings);
  std::vector<BareEngine*> spokes;
};

double ratio(auto part, auto whole) { return static_cast<double>(part) / static_cast<double>(whole); }

std::size_t weigh_idle_peers(std::size_t peers, std::size_t channels, std::size_t rails) {
  Hub hub(peers, rails);
  const Locator centre = hub.centre->locator(hub.centre.attach(hub.at_centre));
  for (std::size_t count = 0; count < channels; ++count) {
    BareEngine& spoke = *hub.spokes[count % peers];
    spoke->open(spoke.attach(hub.at_spokes), centre);
    if (count % 16 == 0) hub.cluster.run_for(1ms);
  }
  hub.cluster.run_for(1s);
  EXPECT_EQ(hub.centre->counters().channels.get(), channels);
  return hub.weigh_and_remove();
}

}  // namespace

double payload_share(std::uint32_t frame_size) {
  using namespace dataplane;
  return ratio(frame_size - sizeof(FrameHeader) - sizeof(ChunkHeader) - sizeof(chunk::Bulk),
               frame_size + wire_overhead);
}

double share_of(const RailSettings& rail, std::uint64_t bytes, Duration length) {
  return ratio(8 * bytes, length.count()) / rail.cable.gigabits / payload_share(rail.frame_size);
}

Sharing send_to_one_receiver(std::size_t senders, const Setting& setting) {
  Cluster cluster(1);
  cluster.network.delay = setting.round_trip / 2;
  const NodeSettings settings{.rails{setting.rail}};
  Node& receiver = cluster.add(settings);
  Node& first = cluster.add(settings);
  PingPong bystanders(cluster.add(settings), receiver);
  PingPong own(first, receiver);
  cluster.run_for(20 * setting.round_trip);
  Sharing result{.idle_round_trip = bystanders.take_quantile(0.5)};

  cluster.network.faults.loss = setting.loss;
  std::deque<Stream> streams;
  while (streams.size() < senders) {
    streams.emplace_back(streams.empty() ? first : cluster.add(settings), receiver, setting.message_bytes,
                         setting.depth);
    cluster.run_for(setting.stagger);
  }
  cluster.run_for(setting.warm_up);
  for (Stream& stream : streams) stream.take_bytes();
  bystanders.take_quantile(1);
  own.take_quantile(1);
  cluster.network.overflows = 0;

  cluster.run_for(setting.length);
  std::vector<std::uint64_t> bytes(senders);
  std::ranges::transform(streams, bytes.begin(), &Stream::take_bytes);
  result.total = share_of(setting.rail, std::reduce(bytes.begin(), bytes.end()), setting.length);
  result.slowest_to_fastest = ratio(std::ranges::min(bytes), std::ranges::max(bytes));
  result.senders_p99 = own.take_quantile(0.99);
  result.bystanders_p99 = bystanders.take_quantile(0.99);
  result.overflows = cluster.network.overflows;
  return result;
}

Rivalry run_beside_tcp(const Setting& setting, bool tcp_first, TcpKind kind) {
  Cluster cluster(1);
  cluster.network.delay = setting.round_trip / 2;
  RailSettings fast = setting.rail;
  fast.cable.gigabits *= 10;
  Node& sender = cluster.add({.rails{fast}});
  Node& receiver = cluster.add({.rails{setting.rail}});
  auto& tcp_sender = cluster.add_machine<TcpEnd>(fast);
  auto& tcp_receiver = cluster.add_machine<TcpEnd>(setting.rail);
  cluster.network.share_queue(receiver.ip(), tcp_receiver.address().ip);

  std::optional<Stream> stream;
  for (const bool tcp : {tcp_first, !tcp_first}) {
    if (tcp) {
      tcp_sender.send_to(tcp_receiver, kind);
    } else {
      stream.emplace(sender, receiver, setting.message_bytes, setting.depth);
    }
    cluster.run_for(setting.stagger);
  }
  cluster.run_for(setting.warm_up);
  stream->take_bytes();
  tcp_receiver.take_bytes();
  cluster.run_for(setting.length);
  Rivalry result{.sluice = share_of(setting.rail, stream->take_bytes(), setting.length),
                 .tcp = share_of(setting.rail, tcp_receiver.take_bytes(), setting.length)};

  tcp_sender.stop();
  cluster.run_for(setting.length / 2);
  PingPong small(sender, receiver);
  cluster.run_for(setting.length / 10);
  result.round_trip_afterwards = small.take_quantile(0.5);
  return result;
}

double measure_connection(std::size_t peers, std::size_t rails) {
  return ratio(weigh_idle_peers(peers, peers, rails) - weigh_idle_peers(1, peers, rails), peers - 1);
}

PeerCosts measure_peers(std::size_t peers, std::size_t rails, std::size_t frames) {
  PeerCosts costs;
  Hub hub(peers, rails);
  const dataplane::PortId port = hub.centre.attach(hub.at_centre);
  std::vector<std::pair<ChannelId, ChannelId>> ends;
  for (BareEngine* spoke : hub.spokes) {
    const ChannelId out = hub.centre->open(port, (*spoke)->locator(spoke->attach(hub.at_spokes)));
    hub.cluster.run_for(100us);
    ends.emplace_back(out, hub.at_spokes.last_accepted);
  }

  const auto frames_so_far = [&] {
    return hub.centre->counters(0).tx_frames.get() + hub.centre->counters(0).rx_frames.get();
  };
  const auto round = [&] {
    const std::uint64_t expected = hub.at_centre.delivered + 64 * peers;
    const Instant began = Clock::now();
    for (const auto& [out, back] : ends) hub.centre.send(out, 64);
    hub.centre.spent += Clock::now() - began;
    hub.cluster.wait_until([&] { return hub.at_spokes.delivered == expected; });
    for (std::size_t at = 0; at < peers; ++at) hub.spokes[at]->send(ends[at].second, 64);
    EXPECT_TRUE(hub.cluster.wait_until([&] { return hub.at_centre.delivered == expected; }));
  };
  round();
  const std::uint64_t before = frames_so_far();
  hub.centre.timed = true;
  hub.centre.spent = {};
  while (frames_so_far() - before < frames) round();
  costs.ns_for_each_frame = ratio(hub.centre.spent.count(), frames_so_far() - before);

  hub.cluster.run_for(10ms);
  const Instant began = Clock::now();
  for (std::size_t poll = 0; poll < frames; ++poll) hub.centre->poll(Network::now());
  costs.ns_for_an_idle_poll = ratio((Clock::now() - began).count(), frames);
  return costs;
}

std::size_t measure_channels(std::size_t peers, std::size_t ranks, Opener opener) {
  Hub hub(peers, 1);
  std::vector<dataplane::PortId> ours(ranks);
  for (dataplane::PortId& port : ours) port = hub.centre.attach(hub.at_centre);
  for (BareEngine* spoke : hub.spokes) {
    for (std::size_t rank = 0; rank < ranks; ++rank) {
      const dataplane::PortId theirs = spoke->attach(hub.at_spokes);
      for (const dataplane::PortId port : ours) {
        opener == Opener::peers ? (*spoke)->open(theirs, hub.centre->locator(port))
                                : hub.centre->open(port, (*spoke)->locator(theirs));
      }
    }
  }
  hub.cluster.run_for(2s);
  EXPECT_EQ(hub.centre->counters().channels.get(), peers * ranks * ranks);
  return hub.weigh_and_remove();
}

Duration all_to_all(std::size_t nodes) {
  // As MPI libraries do it: each talks to a few partners at a time.
  constexpr std::size_t partners = 16;
  Cluster cluster(1);
  std::vector<Node*> all(nodes);
  for (Node*& node : all) node = &cluster.add({.rails{{.cable{.gigabits = 100}}}});
  const Instant began = Network::now();
  for (std::size_t first = 1; first < nodes && !testing::Test::HasFailure(); first += partners) {
    std::vector<std::pair<const Node::Job*, const Node::Job*>> messages;
    for (std::size_t from = 0; from < nodes; ++from) {
      for (std::size_t shift = first; shift < std::min(first + partners, nodes); ++shift) {
        Node& to = *all[(from + shift) % nodes];
        messages.emplace_back(
            &all[from]->send(all[from]->connect(to), Tag{from}, pattern(16, from * nodes + shift)),
            &to.receive(any_peer, Tag{from}, 16));
      }
    }
    EXPECT_TRUE(cluster.finish_all());
    EXPECT_TRUE(std::ranges::all_of(messages, [](const auto& message) {
      const auto [send, receive] = message;
      return send->error() == Errc::ok && receive->error() == Errc::ok && send->bytes == receive->bytes;
    }));
  }
  for (const Node* node : all) EXPECT_EQ(node->engine().counters().connections.get(), nodes - 1);
  return Network::now() - began;
}

}  // namespace sluice::test
