// The two queues against plain lists, and the record reader against a peer that sends anything.
#include <gtest/gtest.h>

#include <list>
#include <random>

#include "client/patience.hpp"
#include "client/self_route.hpp"
#include "matching/exchange.hpp"

namespace sluice::matching {
namespace {

struct Label {
  std::uint32_t source;
  Lane lane;
  Tag tag;
};

bool matches(const Wanted& wanted, const Label& label) {
  return (wanted.source == no_index || wanted.source == label.source) && wanted.filter.lane == label.lane &&
         ((raw(wanted.filter.tag) ^ raw(label.tag)) & wanted.filter.mask) == 0;
}

struct Dice {
  std::uint64_t below(std::uint64_t bound) { return random() % bound; }
  Label label() {
    return {static_cast<std::uint32_t>(below(3)), Lane{static_cast<std::uint8_t>(below(2))},
            Tag{below(64) << shift}};
  }
  Wanted wanted() {
    const Label like = label();
    const std::uint64_t mask = below(4) != 0 ? ~std::uint64_t{0} : below(masks) << shift;
    return {below(4) == 0 ? no_index : like.source, {like.tag, mask, like.lane}};
  }

  std::mt19937_64 random;
  std::uint64_t shift = below(58);
  std::uint64_t masks = 1 + below(40);  // often more than the unexpected queue will index
};

TEST(PostedQueue, MatchesAsAPlainListDoesWhilePostNumbersWrap) {
  struct Receive : Posting {
    Wanted wanted{0, any_tag};
  };
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    Dice dice{std::mt19937_64(seed)};
    PostedQueue queue(~std::uint64_t{0} - 100);
    std::list<Receive> model;
    for (int step = 0; step < 4000; ++step) {
      if (dice.below(4000) > std::uint64_t(step)) {
        model.emplace_back().wanted = dice.wanted();
        queue.add(model.back(), model.back().wanted);
        continue;
      }
      const Label label = dice.label();
      auto first =
          std::find_if(model.begin(), model.end(), [&](Receive& it) { return matches(it.wanted, label); });
      ASSERT_EQ(queue.find(label.source, label.lane, label.tag, [](Posting&) {}),
                first == model.end() ? nullptr : &*first)
          << seed;
      if (!model.empty() && dice.below(5) == 0)
        first = std::next(model.begin(), long(dice.below(model.size())));
      if (first == model.end()) continue;
      queue.erase(*first);
      model.erase(first);
    }
  }
}

TEST(UnexpectedQueue, MatchesAsAPlainListDoes) {
  using Entry = UnexpectedQueue::Entry;
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    Dice dice{std::mt19937_64(seed)};
    UnexpectedQueue queue;
    std::list<Entry> model;
    for (int step = 0; step < 4000; ++step) {
      if (dice.below(4000) > std::uint64_t(step)) {
        const Label label = dice.label();
        model.emplace_back().envelope = {.tag = label.tag, .lane = label.lane};
        model.back().source = label.source;
        queue.add(model.back());
        continue;
      }
      const Wanted wanted = dice.wanted();
      auto first = std::find_if(model.begin(), model.end(), [&](Entry& it) {
        return matches(wanted, {it.source, it.envelope.lane, it.envelope.tag});
      });
      ASSERT_EQ(queue.find(wanted), first == model.end() ? nullptr : &*first) << seed;
      if (!model.empty() && dice.below(5) == 0)
        first = std::next(model.begin(), long(dice.below(model.size())));
      if (first == model.end() || dice.below(5) == 0) continue;
      queue.erase(*first);
      model.erase(first);
    }
  }
}

// The self route stands in for a peer: what is written to its channel is what the exchange hears.
struct Listener {
  Listener() {
    exchange.add_route(WayKind::self, *route);
    EXPECT_EQ(exchange.try_send(peer, Tag{}, {}, {}), Errc::ok);
    route->poll();
    EXPECT_EQ(receive(Tag{}, {}).error, Errc::ok);
  }

  void hear(Bytes bytes) {
    exchange.inlet(WayKind::self).deliver(exchange.ways()[0].links[0].channel, bytes);
  }

  Status receive(Tag tag, Buffer buffer) {
    Status status{.error = Errc::would_block};
    exchange.collect(exchange.receive(Report::request, {}, peer, tag, buffer, never), status);
    return status;
  }

  Exchange exchange{{.unexpected_bytes = 1 << 20, .unexpected_messages = 1 << 20}};
  std::unique_ptr<Route> route = client::make_self_route(EndpointId{1}, exchange.inlet(WayKind::self));
  Peer peer = exchange.connect({.endpoint = EndpointId{1}});
};

void append(std::vector<std::byte>& stream, std::uint8_t kind, std::span<const std::uint64_t> words) {
  const RecordHeader header{kind, {}, static_cast<std::uint16_t>(sizeof header + words.size_bytes())};
  stream.resize(stream.size() + header.size);
  std::memcpy(store(&stream[stream.size() - header.size], header), words.data(), words.size_bytes());
}

TEST(Records, MayBeCutAnywhereAndUnknownKindsAreSkipped) {
  std::vector<std::byte> stream;
  append(stream, raw(RecordKind::message), std::array<std::uint64_t, 2>{1, 111});
  append(stream, RecordHeader::kind_mask, std::array<std::uint64_t, 1>{0});
  append(stream, raw(RecordKind::message), std::array<std::uint64_t, 2>{2, 222});
  for (std::size_t step = 1; step <= stream.size(); ++step) {
    Listener listener;
    for (std::size_t at = 0; at < stream.size(); at += step) {
      listener.hear(Bytes(stream).subspan(at, std::min(step, stream.size() - at)));
    }
    for (const std::uint64_t tag : {1, 2}) {
      std::uint64_t word = 0;
      ASSERT_EQ(listener.receive(Tag{tag}, bytes_of(word)).error, Errc::ok) << step;
      ASSERT_EQ(word, 111 * tag);
    }
  }
}

TEST(Records, AnImpossibleSizeFailsThePeerByName) {
  for (const std::uint16_t size : std::array<std::uint16_t, 4>{0, 3, 8, 0xffff}) {
    Listener listener;
    std::array<std::byte, 8> bytes{};
    store(bytes.data(), RecordHeader{raw(RecordKind::message), {}, size});
    listener.hear(bytes);
    EXPECT_EQ(listener.receive(Tag{1}, {}).error, Errc::protocol_violation) << size;
  }
}

TEST(Records, NonsenseEndsEveryOperationExactlyOnce) {
  for (std::uint64_t seed = 0; seed < 500; ++seed) {
    Dice dice{std::mt19937_64(seed)};
    std::vector<std::vector<std::byte>> buffers(8, std::vector<std::byte>(5000));
    Listener listener;
    std::vector<std::uint64_t> words{0, 1, 8, 5000, 5001, ~std::uint64_t{0}};
    for (std::vector<std::byte>& buffer : buffers) {
      Exchange& exchange = listener.exchange;
      words.push_back(raw(dice.below(2) == 0
                              ? exchange.send(Report::completion, {}, listener.peer, Tag{77}, buffer, {})
                              : exchange.receive(Report::completion, {}, any_peer, any_tag, buffer, never)));
    }
    for (int count = 0; count < 20; ++count) {
      std::array<std::uint64_t, 4> body{};
      for (std::uint64_t& word : body) word = words[dice.below(words.size())];
      std::vector<std::byte> stream;
      append(stream, static_cast<std::uint8_t>((1 + dice.below(8)) | dice.below(4) << 6U), body);
      listener.hear(stream);
    }
    listener.exchange.close();
    std::array<Completion, 16> completions;
    const std::size_t count = listener.exchange.completions().pop(completions);
    const auto departures = std::count_if(completions.begin(), completions.end(), [](const Completion& it) {
      return it.kind == Completion::Kind::departure;
    });
    ASSERT_EQ(count - departures, buffers.size()) << seed;
  }
}

TEST(Patience, LastsAMillisecondUnlessTheEndpointCoastsOrTheCoreIsCrowded) {
  using namespace std::chrono_literals;
  client::Patience patience;
  Instant now = Instant{} + 1h;
  const auto call_for = [&](Duration length, client::Patience::Scene scene = {}) {
    for (const Instant end = now + length; now < end;) patience.tended(now += 500us, scene);
    return patience.ask_at() + patience.time_to_answer() - now;
  };
  EXPECT_LE(call_for(99ms), 1ms);
  EXPECT_EQ(call_for(2ms), 10ms);
  EXPECT_LE(call_for(1ms, {.needs_assist = true}), 1ms);
  EXPECT_LE(call_for(99ms), 1ms);
  now += 3ms;
  EXPECT_LE(call_for(99ms), 1ms);
  EXPECT_LE(call_for(1s, {.crowded = true, .holds_frames = true}), 1ms);
  EXPECT_EQ(call_for(1ms, {.crowded = true, .needs_assist = true}), 10ms);
}

}  // namespace
}  // namespace sluice::matching
