// dataplane/rdma over a simulated device, which is as slow, as strict and as quick to reuse a key as one may
// be.
#include <map>
#include <random>

#include "core/environment.hpp"
#include "hw/rdma.hpp"
#include "tests/fabrics/transfers.hpp"

namespace sluice::test {
namespace {

using namespace std::chrono_literals;
using Use = hw::Registration::Use;
using Kind = hw::RdmaEvent::Kind;

constexpr std::size_t least = 2048;
constexpr std::size_t piece = 4096;

class Pair;
class Nic;

struct World {
  explicit World(std::uint64_t seed) : random(seed) {}

  bool chance(double probability) { return std::bernoulli_distribution(probability)(random); }
  Instant pass(bool idle);

  std::mt19937_64 random;
  Instant now{1s};
  std::array<Nic*, 2> nics{};
  std::map<std::uint64_t, Pair*> pairs;
  std::uint64_t pairs_made = 0;
  double frame_loss = 0;
  double breakage = 0;
  double refusal = 0;
  double pace = 0.5;  // the chance that a pair does something in a pass
};

struct Memory final : hw::Registration {
  using Table = std::map<std::uint64_t, Memory*>;

  Memory(Table& keys, Bytes range, Use how)
      : table(keys), bytes(const_cast<std::byte*>(range.data()), range.size()), use(how) {
    while (!table.emplace(number, this).second) ++number;
  }
  ~Memory() override { table.erase(number); }
  [[nodiscard]] hw::RemoteKey key() const override {
    return {reinterpret_cast<std::uintptr_t>(bytes.data()), number};
  }

  Table& table;
  MutableBytes bytes;
  Use use;
  std::uint64_t number = 1;
};

class Pair final : public hw::RdmaPair {
 public:
  Pair(World& world, std::vector<hw::RdmaEvent>& events, std::uint64_t label, std::size_t alignment)
      : world_(world), events_(events), label_(label), alignment_(alignment) {
    world.pairs[number_] = this;
  }
  ~Pair() override {
    EXPECT_TRUE(keys_.empty() && !world_.pairs.contains(number_)) << "destroyed out of order";
  }

  [[nodiscard]] hw::PairName name() const override {
    hw::PairName name{};
    store(name.data(), number_);
    return name;
  }
  bool connect(const hw::PairName& peer) override {
    return std::exchange(peer_, load<std::uint64_t>(peer.data())) == 0;
  }

  std::unique_ptr<hw::Registration> enrol(Bytes memory, Use use) override {
    EXPECT_EQ((reinterpret_cast<std::uintptr_t>(memory.data()) | memory.size()) % alignment_, 0);
    EXPECT_TRUE(!memory.empty() && memory.size() <= piece);
    return world_.chance(world_.refusal) ? nullptr : std::make_unique<Memory>(keys_, memory, use);
  }

  bool send(Bytes note) override { return post({.note = {note.begin(), note.end()}}); }
  bool read(const hw::Registration& into, hw::RemoteKey from) override {
    return post({into.key(), from, true});
  }
  bool write(const hw::Registration& from, hw::RemoteKey into) override { return post({from.key(), into}); }
  void halt() override { world_.pairs.erase(number_); }

  // Does a little of the oldest request.
  void work() {
    if (requests_.empty() || broken_) return;
    const auto found = world_.pairs.find(peer_);
    Pair* const peer = found == world_.pairs.end() || found->second->broken_ ? nullptr : found->second;
    if (peer == nullptr && !world_.chance(0.01)) return;  // it tries for a long time first
    broken_ = peer == nullptr || world_.chance(world_.breakage) || !carry_out(requests_.front(), *peer);
    if (broken_) events_.push_back({.pair = label_, .kind = Kind::broken});
  }

 private:
  struct Request {
    hw::RemoteKey local;
    hw::RemoteKey remote;
    bool reads = false;
    std::vector<std::byte> note;
    std::size_t done = 0;
  };

  bool post(Request request) {
    EXPECT_NE(peer_, 0) << "not connected";
    EXPECT_LT(requests_.size(), hw::pair_depth);
    requests_.push_back(std::move(request));
    return true;
  }

  Memory* find(hw::RemoteKey key, Use use) {
    const auto found = keys_.find(key.key);
    const bool good =
        found != keys_.end() && found->second->use == use && found->second->key().address == key.address;
    return good ? found->second : nullptr;
  }

  bool carry_out(Request& request, Pair& peer) {
    if (!request.note.empty()) {
      hw::RdmaEvent event{
          .pair = peer.label_, .kind = Kind::note, .size = static_cast<std::uint8_t>(request.note.size())};
      std::ranges::copy(request.note, event.note.begin());
      peer.events_.push_back(event);
      requests_.pop_front();
      return true;
    }
    const Memory* const local = find(request.local, request.reads ? Use::read_into : Use::write_from);
    const Memory* const remote =
        peer.find(request.remote, request.reads ? Use::peer_reads : Use::peer_writes);
    EXPECT_NE(local, nullptr) << "a registration ended under its own request";
    if (local == nullptr || remote == nullptr || local->bytes.size() != remote->bytes.size()) return false;
    const std::size_t size = std::min(piece / 2, local->bytes.size() - request.done);
    std::memcpy(&(request.reads ? local : remote)->bytes[request.done],
                &(request.reads ? remote : local)->bytes[request.done], size);
    request.done += size;
    if (request.done != local->bytes.size()) return true;
    if (request.reads) events_.push_back({.pair = label_, .kind = Kind::read});
    requests_.pop_front();
    return true;
  }

  World& world_;
  std::vector<hw::RdmaEvent>& events_;
  std::uint64_t label_;
  std::size_t alignment_;
  std::uint64_t number_ = ++world_.pairs_made;
  std::uint64_t peer_ = 0;
  bool broken_ = false;
  Memory::Table keys_;
  std::deque<Request> requests_;
};

class Nic final : public hw::Driver, hw::Rdma {
 public:
  Nic(World& world, std::uint8_t index, const hw::RdmaLimits& limits)
      : world_(world), index_(index), limits_(limits) {
    info_ = {.driver = "simulated",
             .address = {Ipv4{0x0a00'0001U + index}, 1},
             .frame_size = 1024,
             .receive_bytes = 1 << 20};
    world.nics[index] = this;
    outgoing_.data = space_.data();
  }

  std::span<const hw::Fragment> receive() override {
    held_ = std::exchange(inbox_, {});
    arrived_.clear();
    for (auto& frame : held_) {
      arrived_.push_back({frame.data(), static_cast<std::uint32_t>(frame.size()), other().info().address});
    }
    return arrived_;
  }
  std::span<hw::Fragment> reserve() override { return {&outgoing_, 1}; }
  void transmit(std::size_t /*count*/) override {
    if (!world_.chance(world_.frame_loss))
      other().inbox_.emplace_back(outgoing_.data, outgoing_.data + outgoing_.size);
  }
  int wait_descriptor() override { return -1; }
  Rdma* rdma() override { return this; }

 private:
  [[nodiscard]] Nic& other() const { return *world_.nics[1 - index_]; }

  [[nodiscard]] const hw::RdmaLimits& limits() const override { return limits_; }
  std::unique_ptr<hw::RdmaPair> open_pair(std::uint64_t label) override {
    if (world_.chance(world_.refusal)) return nullptr;
    return std::make_unique<Pair>(world_, events_, label, limits_.alignment);
  }
  std::span<const hw::RdmaEvent> poll() override {
    polled_ = std::exchange(events_, {});
    return polled_;
  }

  World& world_;
  std::uint8_t index_;
  hw::RdmaLimits limits_;
  std::array<std::byte, 1024> space_{};
  hw::Fragment outgoing_;
  std::vector<std::vector<std::byte>> inbox_;
  std::vector<std::vector<std::byte>> held_;
  std::vector<hw::Fragment> arrived_;
  std::vector<hw::RdmaEvent> events_;
  std::vector<hw::RdmaEvent> polled_;
};

Instant World::pass(bool idle) {
  for (const auto& [number, pair] : pairs) {
    if (chance(pace)) pair->work();
  }
  return now += idle ? 1ms : 10us;
}

struct Scene {
  Scene(std::uint64_t seed, bool writes, std::size_t alignment, bool receiver_has_rdma = true,
        const dataplane::Keyring& keys = {})
      : world(seed),
        senders(world, 0, {least, piece, alignment, writes}),
        receivers(world, 1, {least, piece, alignment, !writes}),
        link(
            &senders, &receivers, [this](bool idle) { return world.pass(idle); }, receiver_has_rdma, keys) {}

  World world;
  Nic senders;
  Nic receivers;
  Transfers link;
};

class Rdma : public testing::TestWithParam<bool> {};
INSTANTIATE_TEST_SUITE_P(Simulated, Rdma, testing::Bool(),
                         [](const auto& row) { return row.param ? "write" : "read"; });

TEST_P(Rdma, MovesEveryShapeIntoItsOwnSinkAndNoOther) {
  for (const std::size_t alignment : {1, 4, 8}) {
    Scene scene(1, GetParam(), alignment);
    expect_every_shape_by_rdma(scene.link, least, piece);
    expect_only_its_own_sinks(scene.link, least);
    EXPECT_EQ(scene.link.sender.counters().rdma_fallbacks.get(), 0);
  }
}

TEST_P(Rdma, TakesOverAPushThatFramesHaveBegun) {
  Scene scene(1, GetParam(), 1);
  scene.link.expect_whole(scene.link.start(100 * piece));
  EXPECT_GT(scene.link.receiver.counters().rdma_rx_bytes.get(), 90 * piece);
}

TEST_P(Rdma, FramesCarryWhatItCannot) {
  Scene misaligned(1, GetParam(), 4);
  misaligned.link.warm_up(least);
  misaligned.link.expect_whole(misaligned.link.start(3 * piece, 0, 1));
  EXPECT_EQ(misaligned.link.sender.counters().rdma_fallbacks.get(), 1);
  misaligned.link.warm_up(least);

  Scene switched_off(1, GetParam(), 1, false);
  for (int round = 0; round < 4; ++round) {
    switched_off.link.expect_whole(switched_off.link.start(20 * piece));
    switched_off.link.run_for(2s);
  }
  EXPECT_EQ(switched_off.link.sender.counters().rdma_tx_bytes.get(), 0);
}

TEST_P(Rdma, IsOffUnderAClusterKey) {
  Scene scene(1, GetParam(), 1, true, {.generation = 1});
  scene.link.expect_whole(scene.link.start(100 * piece));
  EXPECT_EQ(scene.link.receiver.counters().rdma_rx_bytes.get(), 0);
  EXPECT_TRUE(scene.world.pairs.empty());
}

TEST_P(Rdma, APushCompletesThoughItsReceiverClosesAtOnce) {
  Scene scene(1, GetParam(), 1);
  Transfers& link = scene.link;
  link.warm_up(least);
  const Transfer& last = link.start(3 * piece);
  link.receiver.on_done = [&](Cookie) { scene.world.pace = 0; };
  ASSERT_TRUE(link.run_until([&] { return link.receiver.done.contains(last.cookie); }));
  link.receiver.engine.close(link.receiver.channel, Errc::peer_closed);
  ASSERT_TRUE(link.run_until([&] { return link.sender.channel == ChannelId{}; }));
  EXPECT_TRUE(link.sender.done.contains(last.cookie));
}

TEST_P(Rdma, PairsEndWithTheirConnection) {
  Scene scene(1, GetParam(), 1);
  scene.link.warm_up(least);
  const Transfer& transfer = scene.link.start(20 * piece);
  for (int step = 0; step < 10; ++step) scene.link.step();
  EXPECT_EQ(scene.world.pairs.size(), 2);
  scene.link.sender.engine.shut_down();
  EXPECT_TRUE(scene.link.run_until([&] { return scene.world.pairs.empty(); }));
  EXPECT_FALSE(scene.link.receiver.done.contains(transfer.cookie));
}

TEST_P(Rdma, AListenerMayStopOtherTransfers) {
  for (std::uint64_t seed = 1; seed <= 8; ++seed) {
    Scene scene(seed, GetParam(), 1);
    Transfers& link = scene.link;
    link.warm_up(least);
    const Transfer& first = link.start(piece);
    const Transfer& second = link.start(3 * piece);
    const Transfer& third = link.start(3 * piece);
    if (seed % 2 == 0) link.sender.on_done = [&](Cookie) { link.sender.engine.cancel_push(second.push); };
    if (seed % 2 != 0) link.receiver.on_done = [&](Cookie) { link.receiver.engine.close_sink(second.sink); };
    link.expect_whole(first);
    link.expect_whole(third);
  }
}

// SLUICE_SEEDS asks for more.
TEST_P(Rdma, StoppedBuffersAreLeftAloneAndTheRestArriveWhateverBreaks) {
  const std::uint64_t seeds = std::stoull(environment("SLUICE_SEEDS").value_or("30"));
  for (std::uint64_t seed = 1; seed <= seeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Scene scene(seed, GetParam(), seed % 2 == 0 ? 1 : 4);
    World& world = scene.world;
    for (int round = 0; round < 8 && !HasFailure(); ++round) {
      world.frame_loss = world.breakage = world.refusal = 0;
      scene.link.warm_up(least);
      world.frame_loss = world.chance(0.5) ? 0.2 : 0;
      world.breakage = world.chance(0.3) ? 0.05 : 0;
      world.refusal = world.chance(0.3) ? 0.2 : 0;
      expect_to_survive(scene.link, static_cast<Mishap>(world.random() % raw(Mishap::count)),
                        static_cast<int>(world.random() % 60), least + world.random() % (6 * piece));
    }
  }
}

}  // namespace
}  // namespace sluice::test
