// The same-host route by itself. Its ends share one thread here, so that each test decides who runs when.
#include <gtest/gtest.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <random>
#include <set>

#include "client/same_host/format.hpp"
#include "client/same_host/same_host_route.hpp"
#include "ipc/segment.hpp"
#include "tests/same_host/host.hpp"

namespace sluice::test {
namespace {

using namespace client::same_host;

struct End final : ChannelListener {
  void accepted(ChannelId channel, EndpointId peer) override { from[peer] = channel; }
  std::size_t deliver(ChannelId channel, Bytes bytes) override {
    heard[channel].append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return bytes.size();
  }
  void closed(ChannelId channel, Errc cause) override { ended[channel] = cause; }
  void filled(Cookie cookie) override { EXPECT_TRUE(done.insert(cookie).second); }
  void pushed(Cookie cookie) override { filled(cookie); }
  void answered(Cookie, Errc, const Locator&) override { ADD_FAILURE(); }

  bool say(ChannelId channel, std::string_view text) const {
    std::byte* const room = route->reserve(channel, text.size());
    if (room == nullptr) return false;
    std::memcpy(room, text.data(), text.size());
    route->commit(channel, text.size());
    return true;
  }

  std::size_t step() const {
    const std::size_t work = route->tend();
    return work + route->poll();
  }
  void settle() const {
    while (step() != 0) {
    }
  }

  // False if the route has work instead.
  bool fall_asleep() {
    descriptors.clear();
    return route->prepare_sleep(descriptors) != Instant{};
  }
  [[nodiscard]] bool woken() const {
    pollfd watched{descriptors.at(0), POLLIN, 0};
    return ::poll(&watched, 1, 0) == 1;
  }

  Locator locator{.endpoint = EndpointId{random_id()}, .secret = random_secret()};
  std::map<EndpointId, ChannelId> from;
  std::map<ChannelId, std::string> heard;
  std::map<ChannelId, Errc> ended;
  std::set<Cookie> done;
  std::vector<int> descriptors;
  std::unique_ptr<Route> route = client::make_same_host_route(locator, *this);
};

struct Pair {
  Pair() {
    b.settle();
    a.settle();
    at_b = b.from.at(a.locator.endpoint);
  }

  void settle() const {
    while (a.step() + b.step() != 0) {
    }
  }

  // From a to b.
  std::pair<SinkId, PushId> transfer(Bytes source, MutableBytes target, Cookie cookie = {}) const {
    const SinkId sink = b.route->open_sink(at_b, Buffer(target.data(), target.size()), cookie).id;
    return {sink, a.route->push(at_a, sink, 0, ConstBuffer(source.data(), source.size()), cookie)};
  }

  End a;
  End b;
  ChannelId at_a = a.route->open(b.locator);
  ChannelId at_b{};
};

TEST(SameHostRoute, DoesNotLeadToAnEndpointThatIsNotHere) {
  End a;
  EXPECT_EQ(a.route->open({.endpoint = EndpointId{random_id()}}), ChannelId{});
}

TEST(SameHostRoute, RefusesAWrongSecretAndDeliversNothing) {
  End a;
  End b;
  Locator guess = b.locator;
  guess.secret[15] ^= std::byte{1};
  const ChannelId channel = a.route->open(guess);
  ASSERT_TRUE(a.say(channel, "let me in"));
  b.settle();
  a.settle();
  EXPECT_TRUE(b.from.empty() && b.heard.empty());
  EXPECT_EQ(a.ended.at(channel), Errc::peer_refused);
}

TEST(SameHostRoute, TurnsAwayMalformedHellos) {
  End b;
  const Layout layout(min_ring_capacity);
  const ipc::Segment right = ipc::Segment::create("test", layout.size());
  const ipc::Segment tiny = ipc::Segment::create("test", 64);
  const auto accepted = [&](std::uint64_t capacity, std::size_t size, const std::vector<int>& descriptors) {
    Hello hello{.opener = EndpointId{random_id()}, .ring_capacity = capacity};
    hello.proof = proof_of(hello, b.locator.secret);
    const auto socket = ipc::UnixSocket::connect(socket_name(b.locator.endpoint));
    EXPECT_EQ(socket.send(std::as_bytes(std::span(&hello, 1)).first(size), descriptors), ipc::Io::done);
    b.settle();
    return b.from.contains(hello.opener);
  };
  const std::vector good{tiny.descriptor(), right.descriptor()};
  EXPECT_FALSE(accepted(min_ring_capacity, sizeof(Hello) - 1, good));
  EXPECT_FALSE(accepted(min_ring_capacity, sizeof(Hello), {}));
  EXPECT_FALSE(accepted(min_ring_capacity, sizeof(Hello), {tiny.descriptor(), tiny.descriptor()}));
  for (const std::uint64_t capacity : {0UL, min_ring_capacity + 64, 2 * max_ring_capacity, 1UL << 63U}) {
    EXPECT_FALSE(accepted(capacity, sizeof(Hello), good));
  }
  EXPECT_TRUE(accepted(min_ring_capacity, sizeof(Hello), good));
}

TEST(SameHostRoute, DeliversWhatAnOpenerSentAndLeftBeforeItWasAccepted) {
  End a;
  End b;
  ASSERT_TRUE(a.say(a.route->open(b.locator), "farewell"));
  a.route.reset();
  b.settle();
  const ChannelId channel = b.from.at(a.locator.endpoint);
  EXPECT_EQ(b.heard[channel], "farewell");
  EXPECT_EQ(b.ended.at(channel), Errc::peer_closed);
}

TEST(SameHostRoute, WakesASleeperForARecordAndForRoom) {
  Pair pair;
  ASSERT_TRUE(pair.b.fall_asleep());
  EXPECT_FALSE(pair.b.woken());
  const std::string record(max_record_size, 'x');
  while (pair.a.say(pair.at_a, record)) {
  }
  EXPECT_TRUE(pair.b.woken());
  ASSERT_TRUE(pair.a.fall_asleep());
  EXPECT_FALSE(pair.a.woken());
  pair.b.settle();
  EXPECT_TRUE(pair.a.woken());
  EXPECT_TRUE(pair.a.say(pair.at_a, record));
}

TEST(SameHostRoute, LetsGoOfABurstInOrderHoweverItEnds) {
  const std::vector<std::function<void(Pair&)>> endings{
      [](Pair& pair) { pair.a.route->poll(); }, [](Pair& pair) { pair.a.fall_asleep(); },
      [](Pair& pair) { pair.a.route->close(pair.at_a, Errc::peer_closed); },
      [](Pair& pair) { pair.a.route.reset(); },
      [](Pair& pair) { pair.a.say(pair.a.route->open(pair.b.locator), "elsewhere"); }};
  std::string text(1 << 20, ' ');
  std::memcpy(text.data(), pattern(text.size(), 1).data(), text.size());
  for (const auto& end_burst : endings) {
    for (const std::size_t size : {std::size_t{28}, std::size_t{300}, std::size_t{1044}, max_record_size}) {
      Pair pair;
      // Laps that fill the ring come first, because page faults would slow the last one.
      std::size_t sent = 0;
      const auto say_next = [&] { return pair.a.say(pair.at_a, std::string_view(text).substr(sent, size)); };
      for (int lap = 0; lap < 2; ++lap, pair.settle()) {
        while (say_next()) sent += size;
      }
      for (int count = 0; count < 11; ++count, sent += size) ASSERT_TRUE(say_next());
      end_burst(pair);
      pair.b.settle();
      EXPECT_TRUE(pair.b.heard[pair.at_b] == text.substr(0, sent)) << size;
    }
  }
}

TEST(SameHostRoute, TakesTheTailOfABurstFromASilentSenderExactlyOnce) {
  std::string text(4 << 20, ' ');
  std::memcpy(text.data(), pattern(text.size(), 1).data(), text.size());
  std::mt19937_64 random(1);
  Pair pair;
  std::size_t sent = 0;
  for (int round = 0; round < 300; ++round) {
    const std::size_t size = 1 + random() % 400;
    for (std::size_t count = 1 + random() % 30; count != 0; --count, sent += size) {
      ASSERT_TRUE(pair.a.say(pair.at_a, std::string_view(text).substr(sent, size)));
    }
    while (pair.b.route->poll() != 0) {
    }
    if (random() % 4 == 0) {
      ASSERT_EQ(pair.b.fall_asleep(), pair.b.heard[pair.at_b].size() == sent) << "round " << round;
    }
    pair.b.settle();
    ASSERT_EQ(pair.b.heard[pair.at_b].size(), sent) << "round " << round;
  }
  pair.settle();
  EXPECT_TRUE(pair.b.heard[pair.at_b] == text.substr(0, sent));
}

TEST(SameHostRoute, HoldsNothingBackFromASenderThatWorksBetweenRecords) {
  Pair pair;
  for (std::size_t sent = 1; sent < 40; ++sent) {
    ASSERT_TRUE(pair.a.say(pair.at_a, "x"));
    pair.b.settle();
    EXPECT_EQ(pair.b.heard[pair.at_b].size(), sent);
    std::this_thread::sleep_for(std::chrono::microseconds(5));
  }
}

TEST(SameHostRoute, DoesNotTouchIdleRingsWhenItPollsAndStillHearsThem) {
  End hub;
  std::deque<End> peers(70);
  std::vector<ChannelId> channels;
  channels.reserve(peers.size());
  for (End& peer : peers) channels.push_back(peer.route->open(hub.locator));
  for (int round = 0; round < 3; ++round) hub.settle();
  for (End& peer : peers) peer.settle();

  // Only a ring that is read after this comes to be resident again.
  for (const ChannelMapping& mapping : channel_mappings()) {
    madvise(mapping.bytes.data(), mapping.bytes.size(), MADV_DONTNEED);
  }
  for (int pass = 0; pass < 100; ++pass) hub.route->poll();
  EXPECT_LE(std::ranges::count_if(channel_mappings(), &ChannelMapping::resident), 8);

  for (std::size_t index = 0; index < peers.size(); ++index) {
    ASSERT_TRUE(peers[index].say(channels[index], "here"));
    hub.route->poll();
    EXPECT_EQ(hub.heard[hub.from.at(peers[index].locator.endpoint)], "here");
  }
}

TEST(SameHostRoute, LetsInOnlyAsManyAsItHasDescriptorsForAndReopens) {
  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit low{64, usual.rlim_max};
  setrlimit(RLIMIT_NOFILE, &low);
  End hub;
  setrlimit(RLIMIT_NOFILE, &usual);

  End opener;
  std::vector<ChannelId> channels;
  for (int attempt = 0; attempt < 40; ++attempt) {
    if (attempt % 15 == 0) hub.settle();
    const ChannelId channel = opener.route->open(hub.locator);
    if (channel != ChannelId{} && opener.say(channel, "hello")) channels.push_back(channel);
  }
  hub.settle();
  EXPECT_EQ(channels.size(), 20);
  EXPECT_EQ(hub.heard.size(), 20);

  opener.route->close(channels.back(), Errc::peer_closed);
  hub.settle();
  EXPECT_NE(opener.route->open(hub.locator), ChannelId{});
}

TEST(SameHostRoute, EitherSideFinishesALargeCopyAlone) {
  for (const bool sender_works : {true, false}) {
    Pair pair;
    const std::vector<std::byte> source = pattern((3 << 20) + 1, 1);
    std::vector<std::byte> target(source.size());
    pair.transfer(source, target);
    End& idle = sender_works ? pair.b : pair.a;
    (sender_works ? pair.a : pair.b).settle();
    EXPECT_TRUE(target == source);
    EXPECT_FALSE(idle.fall_asleep());
    idle.settle();
    EXPECT_EQ(pair.a.done.size() + pair.b.done.size(), 2);
  }
}

// Each buffer is one block mapped over and over, but for its last page.
TEST(SameHostRoute, CopiesMoreThanFourGibibytes) {
  constexpr std::size_t block = 4 << 20;
  constexpr std::size_t size = (std::size_t{4} << 30U) + 1;
  const auto map_buffer = [] {
    const ipc::Segment segment = ipc::Segment::create("test", block);
    auto* const start = static_cast<std::byte*>(
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    for (std::size_t at = 0; at < size - 1; at += block) {
      EXPECT_EQ(mmap(start + at, block, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE,
                     segment.descriptor(), 0),
                start + at);
    }
    return MutableBytes(start, size);
  };
  const MutableBytes source = map_buffer();
  const MutableBytes target = map_buffer();
  std::ranges::copy(pattern(block + 1, 1), source.last(block + 1).begin());
  Pair pair;
  pair.transfer(source, target);
  pair.settle();
  EXPECT_EQ(pair.a.done.size() + pair.b.done.size(), 2);
  EXPECT_TRUE(std::ranges::equal(target.last(block + 1), pattern(block + 1, 1)));
  for (const MutableBytes buffer : {source, target}) munmap(buffer.data(), size);
}

TEST(SameHostRoute, UsesTheRingForMemoryThatTheKernelCannotPin) {
  Pair pair;
  const std::vector<std::byte> source = pattern(1 << 20, 1);
  std::vector<std::byte> target(source.size());
  pair.transfer(source, target);
  pair.a.step();
  pair.b.step();
  while_cross_memory_attach_fails(EFAULT, [&] { pair.settle(); });
  EXPECT_TRUE(target == source);
  EXPECT_EQ(pair.a.done.size() + pair.b.done.size(), 2);
}

// Transfers of every kind overlap, and some are stopped from either side and their buffers reused at once.
void run_random_transfers(std::uint64_t seed) {
  struct Transfer {
    std::vector<std::byte> source;
    std::vector<std::byte> target;
    std::pair<SinkId, PushId> ids;
    std::optional<std::vector<std::byte>> target_when_closed;
    bool cancelled = false;
  };
  std::mt19937_64 random(seed);
  Pair pair;
  std::deque<Transfer> transfers;
  std::string said;
  while (transfers.size() < 80) {
    const std::size_t size = 1 + random() % (std::size_t{1024} << random() % 11);
    Transfer& added =
        transfers.emplace_back(Transfer{pattern(size, transfers.size()), std::vector<std::byte>(size)});
    added.ids = pair.transfer(added.source, added.target, Cookie{transfers.size() - 1});
    if (const std::string text(1 + random() % 9000, static_cast<char>(random()));
        pair.a.say(pair.at_a, text)) {
      said += text;
    }
    // The first forty pile up, and outnumber the copy slots.
    while (transfers.size() > 40 && random() % 4 != 0) (random() % 2 == 0 ? pair.a : pair.b).step();
    Transfer& victim = transfers[random() % transfers.size()];
    if (random() % 8 == 0) {
      pair.b.route->close_sink(victim.ids.first);
      victim.target_when_closed = victim.target;
    } else if (random() % 8 == 0) {
      pair.a.route->cancel_push(victim.ids.second);
      std::ranges::fill(victim.source, std::byte{});
      victim.cancelled = true;
    }
  }
  pair.settle();
  EXPECT_TRUE(pair.b.heard[pair.at_b] == said);
  for (std::size_t number = 0; number < transfers.size(); ++number) {
    const Transfer& transfer = transfers[number];
    if (transfer.target_when_closed) {
      EXPECT_TRUE(transfer.target == *transfer.target_when_closed) << number;
    } else if (!transfer.cancelled) {
      EXPECT_TRUE(pair.a.done.contains(Cookie{number}) && pair.b.done.contains(Cookie{number})) << number;
    }
    if (pair.b.done.contains(Cookie{number})) {
      EXPECT_TRUE(transfer.target == pattern(transfer.target.size(), number)) << number;
    }
  }
}

TEST(SameHostRoute, KeepsOverlappingAndStoppedTransfersApart) {
  for (std::uint64_t seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    run_random_transfers(seed);
    while_cross_memory_attach_fails(EPERM, [&] { run_random_transfers(seed); });
  }
}

TEST(SameHostRoute, EndsAChannelWhoseBulkOverrunsItsSink) {
  Pair pair;
  const std::vector<std::byte> source = pattern(100, 1);
  std::vector<std::byte> target(200);
  const SinkId sink = pair.b.route->open_sink(pair.at_b, Buffer(target.data(), 100), {}).id;
  pair.a.route->push(pair.at_a, sink, 1, ConstBuffer(source.data(), source.size()), {});
  pair.settle();
  EXPECT_EQ(pair.b.ended.at(pair.at_b), Errc::protocol_violation);
  EXPECT_TRUE(target == std::vector<std::byte>(200));
}

}  // namespace
}  // namespace sluice::test
