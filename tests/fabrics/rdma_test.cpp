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
  std::array<Nic*, 4> nics{};  // cabled in twos
  std::map<std::uint64_t, Pair*> pairs;
  std::uint64_t pairs_made = 0;
  bool windows = true;  // keys are revoked in their turn, and memory can be pinned
  double frame_loss = 0;
  double breakage = 0;
  double refusal = 0;
  double pace = 0.5;  // the chance that a pair does something in a pass
};

// How one device stands.
struct Ledger {
  std::size_t limit = SIZE_MAX;
  std::size_t bytes = 0;
  std::size_t registrations = 0;  // ever made
  bool short_of_room = false;
  bool cabled = true;
  bool resolving = false;
};

struct Pages final : hw::Pin {
  static std::shared_ptr<Pages> pin(Ledger& ledger, Bytes range) {
    ledger.short_of_room = ledger.bytes + range.size() > ledger.limit;
    return ledger.short_of_room ? nullptr : std::make_shared<Pages>(ledger, range);
  }

  Pages(Ledger& account, Bytes range) : ledger(account), bytes(range) {
    ledger.bytes += bytes.size();
    ++ledger.registrations;
  }
  ~Pages() override { ledger.bytes -= bytes.size(); }

  Ledger& ledger;
  Bytes bytes;
};

// What a key opens.
struct Opening {
  MutableBytes bytes;
  Use use;
  std::shared_ptr<hw::Pin> pages;
};

class Pair final : public hw::RdmaPair {
 public:
  Pair(World& world, Ledger& ledger, std::vector<hw::RdmaEvent>& events, std::uint64_t label,
       std::size_t alignment)
      : world_(world), ledger_(ledger), events_(events), label_(label), alignment_(alignment) {
    world.pairs[number_] = this;
  }
  ~Pair() override { EXPECT_TRUE(registrations_ == 0 && halted()) << "destroyed out of order"; }

  [[nodiscard]] hw::PairName name() const override {
    hw::PairName name{};
    store(name.data(), number_);
    return name;
  }
  bool connect(const hw::PairName& peer) override {
    EXPECT_FALSE(ledger_.resolving) << "it would have waited";
    return std::exchange(peer_, load<std::uint64_t>(peer.data())) == 0;
  }

  std::unique_ptr<hw::Registration> enrol(Bytes memory, Use use, std::shared_ptr<hw::Pin> within) override {
    EXPECT_EQ((reinterpret_cast<std::uintptr_t>(memory.data()) | memory.size()) % alignment_, 0);
    EXPECT_TRUE(!memory.empty() && memory.size() <= piece);
    ledger_.short_of_room = false;
    if (world_.chance(world_.refusal)) return nullptr;
    if (within == nullptr) within = Pages::pin(ledger_, memory);
    if (within == nullptr) return nullptr;
    const Bytes pinned = static_cast<Pages&>(*within).bytes;
    EXPECT_TRUE(pinned.begin() <= memory.begin() && memory.end() <= pinned.end());
    const Opening opening{{const_cast<std::byte*>(memory.data()), memory.size()}, use, within};
    std::uint64_t key = 1;
    while (!keys_.emplace(key, opening).second) ++key;
    return std::make_unique<Memory>(*this,
                                    hw::RemoteKey{reinterpret_cast<std::uintptr_t>(memory.data()), key});
  }

  bool send(Bytes note) override { return post({.note = {note.begin(), note.end()}}); }
  bool read(const hw::Registration& into, hw::RemoteKey from) override {
    return post({into.key(), from, true});
  }
  bool write(const hw::Registration& from, hw::RemoteKey into) override { return post({from.key(), into}); }
  void halt() override {
    world_.pairs.erase(number_);
    keys_.clear();
  }

  [[nodiscard]] bool lets_peer_write(Bytes buffer) const {
    return std::ranges::any_of(keys_, [&](const auto& entry) {
      const Opening& opening = entry.second;
      return opening.use == Use::peer_writes && opening.bytes.data() >= buffer.data() &&
             opening.bytes.data() < std::to_address(buffer.end());
    });
  }

  // Does a little of the oldest request.
  void work() {
    if (requests_.empty() || broken_) return;
    if (requests_.front().revokes) {
      keys_.erase(requests_.front().local.key);
      requests_.pop_front();
      return events_.push_back({.pair = label_, .kind = Kind::revoked});
    }
    const auto found = world_.pairs.find(peer_);
    Pair* const peer =
        found == world_.pairs.end() || found->second->broken_ || !ledger_.cabled ? nullptr : found->second;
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
    bool revokes = false;
  };

  struct Memory final : hw::Registration {
    Memory(Pair& on, hw::RemoteKey its_key) : pair(on), own(its_key) { ++pair.registrations_; }
    ~Memory() override {
      EXPECT_TRUE(revoked || pair.halted());
      if (!revoked || !pair.world_.windows) pair.keys_.erase(own.key);
      --pair.registrations_;
    }

    [[nodiscard]] hw::RemoteKey key() const override { return own; }
    bool revoke() override {
      revoked = true;
      return !pair.world_.windows || !pair.post({.local = own, .revokes = true});
    }

    Pair& pair;
    hw::RemoteKey own;
    bool revoked = false;
  };

  [[nodiscard]] bool halted() const { return !world_.pairs.contains(number_); }

  bool post(Request request) {
    EXPECT_NE(peer_, 0) << "not connected";
    EXPECT_LT(requests_.size(), hw::pair_depth);
    requests_.push_back(std::move(request));
    return true;
  }

  Opening* find(hw::RemoteKey key, Use use) {
    const auto found = keys_.find(key.key);
    const bool good = found != keys_.end() && found->second.use == use &&
                      reinterpret_cast<std::uintptr_t>(found->second.bytes.data()) == key.address;
    return good ? &found->second : nullptr;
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
    const Opening* const local = find(request.local, request.reads ? Use::read_into : Use::write_from);
    const Opening* const remote =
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
  Ledger& ledger_;
  std::vector<hw::RdmaEvent>& events_;
  std::uint64_t label_;
  std::size_t alignment_;
  std::uint64_t number_ = ++world_.pairs_made;
  std::uint64_t peer_ = 0;
  bool broken_ = false;
  std::map<std::uint64_t, Opening> keys_;
  std::size_t registrations_ = 0;
  std::deque<Request> requests_;
};

class Device final : public hw::Rdma {
 public:
  Device(World& world, Ledger& ledger, const hw::RdmaLimits& limits)
      : world_(world), ledger_(ledger), limits_(limits) {}

  [[nodiscard]] const hw::RdmaLimits& limits() const override { return limits_; }
  std::unique_ptr<hw::RdmaPair> open_pair(std::uint64_t label) override {
    if (world_.chance(world_.refusal)) return nullptr;
    return std::make_unique<Pair>(world_, ledger_, events_, label, limits_.alignment);
  }
  std::shared_ptr<hw::Pin> pin(Bytes memory) override {
    return world_.windows ? Pages::pin(ledger_, memory) : nullptr;
  }
  [[nodiscard]] bool knows_way_to(const hw::PairName& /*peer*/) const override { return !ledger_.resolving; }
  [[nodiscard]] bool short_of_room() const override { return ledger_.short_of_room; }
  std::span<const hw::RdmaEvent> poll() override {
    polled_ = std::exchange(events_, {});
    return polled_;
  }
  bool prepare_sleep(std::vector<int>& /*descriptors*/) override { return events_.empty(); }

 private:
  World& world_;
  Ledger& ledger_;
  hw::RdmaLimits limits_;
  std::vector<hw::RdmaEvent> events_;
  std::vector<hw::RdmaEvent> polled_;
};

class Nic final : public hw::Driver {
 public:
  Nic(World& world, std::uint8_t index, const hw::RdmaLimits& limits)
      : world_(world), index_(index), limits_(limits) {
    info_ = {.driver = "simulated",
             .address = {Ipv4{0x0a00'0001U + index / 2 * 256 + index}, 1},
             .prefix = 24,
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
    if (ledger->cabled && !world_.chance(world_.frame_loss))
      other().inbox_.emplace_back(outgoing_.data, outgoing_.data + outgoing_.size);
  }
  int wait_descriptor() override { return -1; }
  [[nodiscard]] std::shared_ptr<hw::Rdma> open_rdma() const override {
    return std::make_shared<Device>(world_, *ledger, limits_);
  }
  void set_speed(std::uint32_t megabits) { info_.megabits_per_second = megabits; }

  std::unique_ptr<Ledger> ledger = std::make_unique<Ledger>();

 private:
  [[nodiscard]] Nic& other() const { return *world_.nics[index_ ^ 1U]; }

  World& world_;
  std::uint8_t index_;
  hw::RdmaLimits limits_;
  std::array<std::byte, 1024> space_{};
  hw::Fragment outgoing_;
  std::vector<std::vector<std::byte>> inbox_;
  std::vector<std::vector<std::byte>> held_;
  std::vector<hw::Fragment> arrived_;
};

Instant World::pass(bool idle) {
  for (const auto& [number, pair] : pairs) {
    if (chance(pace)) pair->work();
  }
  return now += idle ? 1ms : 10us;
}

struct Shape {
  std::uint64_t seed = 1;
  std::size_t alignment = 1;
  std::uint8_t rails = 1;
  bool receiver_has_rdma = true;
  dataplane::Keyring keys;
};

struct Scene {
  explicit Scene(bool writes, const Shape& shape = {})
      : world(shape.seed),
        link(
            add_nics(0, writes, shape), add_nics(1, !writes, shape),
            [this](bool idle) { return world.pass(idle); }, shape.receiver_has_rdma, shape.keys) {}

  std::vector<hw::Driver*> add_nics(int side, bool writes, const Shape& shape) {
    std::vector<hw::Driver*> added(shape.rails);
    for (std::uint8_t rail = 0; rail < shape.rails; ++rail) {
      added[rail] =
          &nics.emplace_back(world, 2 * rail + side, hw::RdmaLimits{least, piece, shape.alignment, writes});
    }
    return added;
  }

  [[nodiscard]] Ledger& senders(int rail = 0) const { return *world.nics[2L * rail]->ledger; }
  [[nodiscard]] Ledger& receivers(int rail = 0) const { return *world.nics[2L * rail + 1]->ledger; }

  void open_every_pair() {
    link.run_for(100ms);
    link.warm_up(least);
    link.run_for(100ms);
  }

  World world;
  std::deque<Nic> nics;
  Transfers link;
};

class Rdma : public testing::TestWithParam<bool> {};
INSTANTIATE_TEST_SUITE_P(Simulated, Rdma, testing::Bool(),
                         [](const auto& row) { return row.param ? "write" : "read"; });

TEST_P(Rdma, MovesEveryShapeIntoItsOwnSinkAndNoOther) {
  for (const std::size_t alignment : {1, 4, 8}) {
    Scene scene(GetParam(), {.alignment = alignment});
    expect_every_shape_by_rdma(scene.link, least, piece);
    expect_only_its_own_sinks(scene.link, least);
    EXPECT_EQ(scene.link.sender.counters().rdma_fallbacks.get(), 0);
  }
}

TEST_P(Rdma, TakesOverAPushThatFramesHaveBegun) {
  Scene scene(GetParam());
  scene.link.expect_whole(scene.link.start(100 * piece));
  EXPECT_GT(scene.link.receiver.counters().rdma_rx_bytes.get(), 90 * piece);
}

TEST_P(Rdma, FramesCarryWhatItCannot) {
  Scene misaligned(GetParam(), {.alignment = 4});
  misaligned.link.warm_up(least);
  misaligned.link.expect_whole(misaligned.link.start(3 * piece, 0, 1));
  EXPECT_EQ(misaligned.link.sender.counters().rdma_fallbacks.get(), 1);
  misaligned.link.warm_up(least);

  Scene switched_off(GetParam(), {.receiver_has_rdma = false});
  for (int round = 0; round < 4; ++round) {
    switched_off.link.expect_whole(switched_off.link.start(20 * piece));
    switched_off.link.run_for(2s);
  }
  EXPECT_EQ(switched_off.link.sender.counters().rdma_tx_bytes.get(), 0);
}

TEST_P(Rdma, IsOffUnderAClusterKey) {
  Scene scene(GetParam(), {.keys = {.generation = 1}});
  scene.link.expect_whole(scene.link.start(100 * piece));
  EXPECT_EQ(scene.link.receiver.counters().rdma_rx_bytes.get(), 0);
  EXPECT_TRUE(scene.world.pairs.empty());
}

TEST_P(Rdma, APushCompletesThoughItsReceiverClosesAtOnce) {
  Scene scene(GetParam());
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
  Scene scene(GetParam());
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
    Scene scene(GetParam(), {.seed = seed});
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

TEST_P(Rdma, ASinkIsReportedOnlyOnceItsPeerCanWriteNoMore) {
  Scene scene(GetParam());
  scene.link.warm_up(least);
  const Transfer& transfer = scene.link.start(6 * piece);
  scene.link.receiver.on_done = [&](Cookie) {
    for (const auto& [number, pair] : scene.world.pairs) EXPECT_FALSE(pair->lets_peer_write(transfer.target));
  };
  scene.link.expect_whole(transfer);
}

TEST_P(Rdma, PromisedMemoryIsRegisteredOnceAndOnlyWhileThePromiseLasts) {
  Scene scene(GetParam());
  Transfers& link = scene.link;
  link.warm_up(least);
  Transfer& transfer = link.start(40 * piece, 5, 5);
  link.expect_whole(transfer);
  const auto registrations_for_a_round = [&] {
    const std::size_t before = scene.senders().registrations + scene.receivers().registrations;
    const std::uint64_t moved = link.sent_by_rdma();
    link.repeat(transfer);
    EXPECT_EQ(link.sent_by_rdma() - moved, transfer.source.size());
    return scene.senders().registrations + scene.receivers().registrations - before;
  };
  auto source = link.sender.engine.keep_pinned(transfer.source_space);
  auto target = link.receiver.engine.keep_pinned(transfer.target_space);
  EXPECT_EQ(registrations_for_a_round(), 2 * 3);  // blocks
  EXPECT_EQ(registrations_for_a_round(), 0);

  // Other memory may be there by the next call, before any poll.
  source.reset();
  target.reset();
  const std::size_t before = scene.senders().registrations;
  link.sender.engine.push(link.sender.channel, SinkId{1}, 0, transfer.source.first(piece), Cookie{999});
  link.sender.engine.flush(scene.world.now);
  EXPECT_EQ(scene.senders().registrations, before + 1);
  link.step();
  EXPECT_GT(scene.receivers().bytes, 20 * piece) << "only one block is unpinned in a poll";
  link.run_for(20ms);
  EXPECT_EQ(registrations_for_a_round(), 2 * 40);
  link.run_for(20ms);
  EXPECT_EQ(scene.senders().bytes + scene.receivers().bytes, 0);
}

TEST_P(Rdma, RoomToPinOnePieceIsEnoughAndIdlePinsGiveWay) {
  for (const bool at_sender : {false, true}) {
    Scene scene(GetParam());
    Transfers& link = scene.link;
    link.warm_up(least);
    Transfer& small = link.start(least);
    link.expect_whole(small);
    (at_sender ? scene.senders() : scene.receivers()).limit = piece;
    const std::array promises{link.sender.engine.keep_pinned(small.source),
                              link.receiver.engine.keep_pinned(small.target)};
    link.repeat(small);
    link.run_for(20ms);
    const std::uint64_t before = link.sent_by_rdma();
    link.expect_whole(link.start(20 * piece));
    EXPECT_EQ(link.sent_by_rdma() - before, 20 * piece);
    EXPECT_EQ(link.sender.counters().rdma_fallbacks.get(), 0);
  }
}

TEST_P(Rdma, AnInvitationWaitsUntilBothEndsKnowTheWay) {
  Scene scene(GetParam());
  scene.senders().resolving = scene.receivers().resolving = true;
  scene.link.expect_whole(scene.link.start(piece));
  for (Ledger* const end : {&scene.receivers(), &scene.senders()}) {
    end->resolving = false;
    scene.link.run_for(100ms);
  }
  scene.link.expect_whole(scene.link.start(piece));
  EXPECT_EQ(scene.link.sent_by_rdma(), piece);
  EXPECT_EQ(scene.link.sender.counters().rdma_fallbacks.get(), 0);
}

TEST_P(Rdma, RailsShareAPushUnlessOneIsFarSlower) {
  Scene scene(GetParam(), {.rails = 2});
  Transfers& link = scene.link;
  scene.open_every_pair();
  const auto share_of_second = [&] {
    const std::uint64_t before = link.sender.counters(1).rdma_tx_bytes.get();
    link.expect_whole(link.start(100 * piece));
    return static_cast<int>((link.sender.counters(1).rdma_tx_bytes.get() - before) / piece);
  };
  EXPECT_NEAR(share_of_second(), 50, 15);
  scene.world.nics[0]->set_speed(100'000);
  scene.world.nics[2]->set_speed(10'000);
  EXPECT_EQ(share_of_second(), 0);
}

TEST_P(Rdma, ARailThatIsCutLeavesItsPiecesToTheOther) {
  for (const dataplane::RailIndex cut : std::array<dataplane::RailIndex, 2>{0, 1}) {
    Scene scene(GetParam(), {.rails = 2});
    Transfers& link = scene.link;
    scene.open_every_pair();
    const std::uint64_t before = link.sent_by_rdma();
    const Transfer& transfer = link.start(100 * piece);
    for (int step = 0; step < 50; ++step) link.step();
    scene.senders(cut).cabled = scene.receivers(cut).cabled = false;
    link.expect_whole(transfer);
    EXPECT_EQ(link.sent_by_rdma() - before, 100 * piece);
    EXPECT_GT(link.sender.counters(cut).rdma_fallbacks.get(), 0);
  }
}

// SLUICE_SEEDS asks for more.
TEST_P(Rdma, StoppedBuffersAreLeftAloneAndTheRestArriveWhateverBreaks) {
  const std::uint64_t seeds = std::stoull(environment("SLUICE_SEEDS").value_or("30"));
  for (std::uint64_t seed = 1; seed <= seeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Scene scene(GetParam(), {.seed = seed,
                             .alignment = seed % 2 == 0 ? 1U : 4U,
                             .rails = static_cast<std::uint8_t>(1 + seed / 2 % 2)});
    scene.world.windows = seed % 3 != 0;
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
