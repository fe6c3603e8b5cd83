// Whole clusters drawn from a seed: their rails, switches and settings, their work, and what goes wrong
// meanwhile.
#include <gtest/gtest.h>

#include <map>

#include "tests/simulator/bare_engine.hpp"

namespace sluice::test {
namespace {

constexpr Duration timeout = 2s;

template <class T>
T one_of(Network& network, std::initializer_list<T> choices) {
  return choices.begin()[network.below(choices.size())];
}

Duration up_to(Network& network, Duration most) { return Duration(network.below(most.count())); }

// The network and its moods. Nothing here lasts long enough to excuse a failure, except `cut_off`.
class Weather {
 public:
  explicit Weather(Cluster& cluster)
      : cluster_(cluster), network_(cluster.network), rails_(one_of(network_, {1, 1, 2, 3})) {
    network_.delay = one_of<Duration>(network_, {1us, 5us, 5us, 200us});
    network_.blocks = [this](NetAddress from, NetAddress to, std::size_t size) {
      return blocks(from, to, size);
    };
    network_.jammed = [this](Ipv4 rail) { return jams_ && rail_of(rail) == dead_rail_; };
    change_faults();
  }
  Weather(const Weather&) = delete;
  Weather& operator=(const Weather&) = delete;
  ~Weather() {
    network_.blocks = nullptr;
    network_.jammed = nullptr;
  }

  NodeSettings some_settings() {
    NodeSettings settings{.rails = std::vector<RailSettings>(rails_), .engine{.timeout = timeout}};
    for (RailSettings& rail : settings.rails) {
      rail = {.frame_size = one_of(network_, {512U, 1472U, 1472U, 1472U, 8972U, 8972U}),
              .receive_bytes = one_of(network_, {64U << 10U, 1U << 20U}),
              .cable{.gigabits = one_of(network_, {0.0, 1.0, 10.0, 100.0}),
                     .buffer_bytes = one_of<std::size_t>(network_, {20'000, 1 << 20}),
                     .mark_bytes = one_of<std::size_t>(network_, {0, 10'000})}};
    }
    if (network_.chance(0.3)) settings.engine.port_credit_bytes = 24 << 10;
    if (network_.chance(0.3)) settings.matching.unexpected_bytes = 64 << 10;
    if (network_.chance(0.2)) {
      settings.engine.first_frame_number = (1ULL << 32U) - network_.below(100);
      settings.engine.first_generation = settings.matching.first_generation = ~0U - 3;
    }
    return settings;
  }

  // `machine` may be the one to suffer.
  void turn(Machine& machine, Ipv4 ip) {
    switch (network_.below(7)) {
      case 0:
        return change_faults();
      case 1:
        return cut(ip, up_to(network_, 20ms));
      case 2:
        dead_rail_ = network_.below(rails_);
        jams_ = network_.chance(0.3);
        cluster_.run_for(up_to(network_, 60ms));
        if (rails_ == 1) dead_rail_ = none;
        return;
      case 3:
        dead_port_ = static_cast<std::uint16_t>(default_port + network_.below(2));
        return;
      case 4:
        widest_ = 512 + network_.below(2000);
        return;
      case 5:
        machine.paused = true;
        cluster_.run_for(up_to(network_, 20ms));
        machine.paused = false;
        return;
      default:
        return cluster_.run_for(up_to(network_, 2ms));
    }
  }

  void cut_off(Ipv4 ip) { cut(ip, timeout / 2 + up_to(network_, 2 * timeout)); }

  void clear() {
    network_.faults = {};
    dead_rail_ = widest_ = none;
    dead_port_ = 0;
  }

 private:
  static constexpr std::size_t none = ~std::size_t{0};

  void change_faults() {
    const auto some = [&](double most) {
      return network_.chance(0.5) ? 0 : most * static_cast<double>(network_.below(100)) / 100;
    };
    network_.faults = {.loss = some(0.15),
                       .duplication = some(0.1),
                       .corruption = some(0.05),
                       .backed_up = some(0.2),
                       .jitter = network_.chance(0.5) ? 0us : up_to(network_, 200us)};
  }

  // One way or both.
  void cut(Ipv4 ip, Duration length) {
    const std::uint64_t ways = 1 + network_.below(3);
    mute_ = (ways & 1U) != 0 ? ip : Ipv4{};
    deaf_ = (ways & 2U) != 0 ? ip : Ipv4{};
    cluster_.run_for(length);
    mute_ = deaf_ = {};
  }

  [[nodiscard]] bool blocks(NetAddress from, NetAddress to, std::size_t size) const {
    return same_machine(from.ip, mute_) || same_machine(to.ip, deaf_) || rail_of(to.ip) == dead_rail_ ||
           from.port == dead_port_ || size > widest_;
  }

  Cluster& cluster_;
  Network& network_;
  std::size_t rails_;
  Ipv4 mute_{};
  Ipv4 deaf_{};
  std::size_t dead_rail_ = none;
  bool jams_ = false;
  std::uint16_t dead_port_ = 0;
  std::size_t widest_ = none;
};

void expect_nothing_left(const dataplane::Engine& engine) {
  EXPECT_EQ(engine.counters().channels.get(), 0U);
  EXPECT_EQ(engine.counters().blocks_in_use.get(), 0U);
  EXPECT_EQ(engine.counters().connections.get(), 0U);
  EXPECT_TRUE(engine.report_paths().empty());
}

// Messages between endpoints. One node, the victim, may be restarted or cut off for longer than the timeout.
class EndpointTrial {
 public:
  explicit EndpointTrial(std::uint64_t seed) : cluster_(seed) {
    for (Node*& node : nodes_) node = &cluster_.add(weather_.some_settings());
  }

  void run() {
    for (int count = 0; count < 40; ++count) {
      send(some_pair(), some_size());
      if (network_.chance(0.3)) catch_up(some_pair());
      if (network_.chance(0.3)) cluster_.run_for(up_to(network_, 100us));
      if (network_.chance(0.1)) disturb();
      check_memory();
    }
    // Some of the work ends in bad weather, and the rest must end soon after it.
    for (Node* node : nodes_) node->computing = false;
    for (const auto& [pair, flow] : flows_) catch_up(pair);
    cluster_.finish_all(up_to(network_, 50ms));
    weather_.clear();
    ASSERT_TRUE(cluster_.finish_all(1s) || harmed_);
    if (harmed_) cluster_.run_for(2 * timeout);
    for (const auto& [pair, flow] : flows_) check(pair, flow);
    for (const Node::Job* job : orphans_)
      ASSERT_EQ(job->completions, 1) << "it still waits for a peer that has gone";
    check_new_traffic();
    close();
  }

 private:
  using Pair = std::pair<std::size_t, std::size_t>;
  struct Flow {
    std::vector<std::size_t> sizes;  // by tag
    std::vector<const Node::Job*> sends;
    std::vector<const Node::Job*> receives;
    std::size_t posted = 0;
  };

  static constexpr std::size_t victim = 0;
  static constexpr Tag greeting{1000};
  static constexpr Lane greeting_lane{1};

  Pair some_pair() {
    const std::size_t from = network_.below(nodes_.size());
    return {from, (from + 1 + network_.below(nodes_.size() - 1)) % nodes_.size()};
  }
  std::size_t some_size() {
    return network_.below(
        one_of(network_, {1, 40, 40, 40, 300, 300, 3000, 3000, 17'000, 17'000, 40'000, 150'000}));
  }
  static Payload message(Pair pair, std::size_t tag, std::size_t size) {
    return pattern(size, tag << 8U | pair.first << 4U | pair.second);
  }

  void send(Pair pair, std::size_t size) {
    Flow& flow = flows_[pair];
    Node& from = *nodes_[pair.first];
    const SendOptions options{.synchronous = network_.chance(0.1), .delivered = network_.chance(0.1)};
    flow.sends.push_back(&from.send(from.connect(*nodes_[pair.second]), Tag{flow.sizes.size()},
                                    message(pair, flow.sizes.size(), size), options));
    flow.sizes.push_back(size);
  }

  void catch_up(Pair pair) {
    Flow& flow = flows_[pair];
    Node& to = *nodes_[pair.second];
    for (; flow.posted < flow.sizes.size(); ++flow.posted) {
      flow.receives.push_back(&to.receive(to.connect(*nodes_[pair.first]), any_tag, flow.sizes[flow.posted]));
    }
  }

  void disturb() {
    Node& node = *nodes_[network_.below(nodes_.size())];
    if (network_.chance(0.2)) node.computing = !node.computing;
    if (network_.chance(0.9)) return weather_.turn(node, node.ip());
    harmed_ = true;
    const Ipv4 ip = nodes_[victim]->ip();
    if (network_.chance(0.5)) return weather_.cut_off(ip);
    for (auto& [pair, flow] : flows_) {
      if (pair.first == victim) orphans_.insert(orphans_.end(), flow.receives.begin(), flow.receives.end());
      if (pair.second == victim) orphans_.insert(orphans_.end(), flow.sends.begin(), flow.sends.end());
      if (pair.first == victim) flow.sends.clear();
      if (pair.second == victim) flow.receives.clear();
    }
    network_.chance(0.5) ? cluster_.kill(*nodes_[victim]) : cluster_.exit(*nodes_[victim]);
    nodes_[victim] = &cluster_.add_at(ip, weather_.some_settings());
  }

  // Blocks hold what was sent and what credit allows, and at most a few are part full for each channel.
  void check_memory() const {
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      std::size_t bytes = 0;
      for (const auto& [pair, flow] : flows_) {
        if (pair.first != index && pair.second != index) continue;
        for (const std::size_t size : flow.sizes) bytes += std::min(size, max_record_size) + 256;
      }
      const dataplane::EngineCounters& counters = nodes_[index]->engine().counters();
      ASSERT_LE(counters.blocks_in_use.get(), bytes / max_record_size + 2 * counters.channels.get());
    }
  }

  void check(Pair pair, const Flow& flow) const {
    SCOPED_TRACE(testing::Message() << "from node " << pair.first << " to node " << pair.second);
    const bool excused = harmed_ && (pair.first == victim || pair.second == victim);
    for (const Node::Job* send : flow.sends)
      ASSERT_TRUE(excused || send->error() == Errc::ok) << describe(send->error());
    std::size_t next_tag = 0;
    for (const Node::Job* receive : flow.receives) {
      ASSERT_TRUE(excused || receive->error() == Errc::ok) << describe(receive->error());
      // After a gap, messages meet buffers that were meant for others.
      if (receive->error() != Errc::ok && receive->error() != Errc::truncated) continue;
      const std::size_t tag = raw(receive->status->tag);
      ASSERT_TRUE(excused ? tag >= next_tag : tag == next_tag)
          << tag << " came where " << next_tag << " was due";
      next_tag = tag + 1;
      ASSERT_EQ(receive->status->size, flow.sizes.at(tag));
      const Payload expected = message(pair, tag, std::min(flow.sizes[tag], receive->bytes.size()));
      ASSERT_TRUE(std::equal(expected.begin(), expected.end(), receive->bytes.begin())) << "message " << tag;
    }
  }

  void check_new_traffic() {
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      Node& from = *nodes_[index];
      Node& to = *nodes_[(index + 1) % nodes_.size()];
      EXPECT_TRUE(harmed_ || from.departures.empty());
      const Node::Job& send =
          from.send(from.connect(to), greeting, {}, {.delivered = true, .lane = greeting_lane});
      ASSERT_TRUE(cluster_.wait_until([&] { return send.status.has_value(); }, 1s));
      ASSERT_EQ(send.error(), Errc::ok);
    }
  }

  void close() {
    for (Node* node : nodes_) node->exchange.close();
    cluster_.run_for(2 * timeout);
    for (const Node* node : nodes_) {
      EXPECT_TRUE(node->drained());
      expect_nothing_left(node->engine());
    }
    for (const auto& [pair, flow] : flows_) {
      for (const Node::Job* job : flow.sends) ASSERT_EQ(job->completions, 1);
      for (const Node::Job* job : flow.receives) ASSERT_EQ(job->completions, 1);
    }
  }

  Cluster cluster_;
  Network& network_ = cluster_.network;
  Weather weather_{cluster_};
  std::vector<Node*> nodes_ = std::vector<Node*>(2 + network_.below(3));
  std::map<Pair, Flow> flows_;
  std::vector<const Node::Job*> orphans_;  // begun with a run of the victim that has since ended
  bool harmed_ = false;
};

TEST(Chaos, MessagesArriveOnceInOrderAndWholeOrFailAndNothingIsLeft) {
  for_each_seed(300, [](std::uint64_t seed) { EndpointTrial(seed).run(); });
}

TEST(Handshake, EndsByAnotherRailWhereverInItTheFirstDies) {
  for (int frames_that_pass = 0; frames_that_pass < 5; ++frames_that_pass) {
    Cluster cluster(1);
    const NodeSettings settings{.rails = std::vector<RailSettings>(2)};
    Node& from = cluster.add(settings);
    Node& to = cluster.add(settings);
    cluster.network.blocks = [left = frames_that_pass](NetAddress, NetAddress address, std::size_t) mutable {
      return rail_of(address.ip) == 0 && left-- <= 0;
    };
    const Node::Job& send = from.send(from.connect(to), Tag{}, {}, {.delivered = true});
    ASSERT_TRUE(cluster.wait_until([&] { return send.status.has_value(); }, 100ms)) << frames_that_pass;
    EXPECT_EQ(send.error(), Errc::ok);
  }
}

// A daemon's client: it has many channels, and at times no room.
class Tenant final : public CountingListener {
 public:
  static std::byte byte_at(std::uint64_t offset) { return static_cast<std::byte>(offset * offset >> 3U); }

  void accepted(ChannelId channel, EndpointId /*peer*/) override {
    ++accepts;
    offsets_[channel] = 0;
  }
  std::size_t deliver(ChannelId channel, Bytes bytes) override {
    const std::size_t taken = std::min(bytes.size(), room);
    std::uint64_t& offset = offsets_.at(channel);
    for (const std::byte byte : bytes.first(taken)) whole = whole && byte == byte_at(offset++);
    room -= taken;
    delivered += taken;
    return taken;
  }
  void closed(ChannelId channel, Errc cause) override {
    EXPECT_EQ(cause, Errc::peer_closed);
    EXPECT_EQ(offsets_.erase(channel), 1U);
  }

  dataplane::PortId port{};
  std::size_t room = ~std::size_t{0};
  std::size_t accepts = 0;
  bool whole = true;

 private:
  std::map<ChannelId, std::uint64_t> offsets_;
};

// More channels than keep their activity, which come and go while their Opens may still be on their way.
void churn_channels(std::uint64_t seed) {
  std::array<Tenant, 3> senders;
  std::array<Tenant, 3> receivers;
  Cluster cluster(seed);
  Network& network = cluster.network;
  Weather weather(cluster);
  auto& from = cluster.add_machine<BareEngine>(weather.some_settings());
  auto& to = cluster.add_machine<BareEngine>(weather.some_settings());
  for (Tenant& tenant : senders) tenant.port = from.attach(tenant);
  for (Tenant& tenant : receivers) tenant.port = to.attach(tenant);
  const auto give_room = [&](Tenant& tenant, std::size_t room) {
    tenant.room = room;
    to->resume(tenant.port);
  };

  std::vector<std::pair<ChannelId, std::uint64_t>> open;
  std::uint64_t sent = 0;
  std::size_t opened = 0;
  for (int count = 0; count < 400; ++count) {
    if (open.empty() || network.chance(0.5)) {
      open.emplace_back(
          from->open(senders[network.below(3)].port, to->locator(receivers[network.below(3)].port)), 0);
    }
    std::swap(open.back(), open[network.below(open.size())]);
    auto& [channel, offset] = open.back();
    opened += offset == 0 ? 1 : 0;
    const std::size_t size = 1 + network.below(one_of(network, {8, 8, 200, 200, 4000}));
    for (std::byte& byte : std::span(from->reserve(channel, size), size)) byte = Tenant::byte_at(offset++);
    from->commit(channel, size);
    sent += size;
    if (network.chance(0.1)) {
      from->close(channel, Errc::peer_closed);
      open.pop_back();
    }
    if (network.chance(0.05)) give_room(receivers[network.below(3)], network.below(20'000));
    if (network.chance(0.2)) cluster.run_for(up_to(network, 50us));
    if (network.chance(0.01)) weather.turn(to, to->locator(receivers[0].port).ip);
  }

  weather.clear();
  for (Tenant& tenant : receivers) give_room(tenant, ~std::size_t{0});
  for (const auto& [channel, offset] : open) from->close(channel, Errc::peer_closed);
  cluster.run_for(2 * timeout);
  for (const Tenant& tenant : receivers) {
    EXPECT_TRUE(tenant.whole);
    sent -= tenant.delivered;
    opened -= std::min(opened, tenant.accepts);
  }
  EXPECT_EQ(sent, 0U);
  EXPECT_EQ(opened, 0U);
  expect_nothing_left(*from);
  expect_nothing_left(*to);
}

TEST(Chaos, ChannelsComeAndGoAmongStalledClientsAndLeaveNoGhost) { for_each_seed(100, churn_channels); }

}  // namespace
}  // namespace sluice::test
