// One-sided operations through the public API, over every route. The target never makes a call for them.
#include <poll.h>

#include <thread>

#include "tests/rma/exposed.hpp"
#include "tests/rma/model.hpp"

namespace sluice::test {
namespace {

using Kind = Completion::Kind;

class Access : public Pair {};
SLUICE_ON_EVERY_ROUTE(Access);

// Posts the whole plan, and checks each completion.
void carry_out(Endpoint& origin, Target where, std::deque<Model::Planned>& plan) {
  for (std::uint64_t index = 0; index < plan.size(); ++index) {
    Model::Planned& planned = plan[index];
    planned.target.peer = where.peer;
    planned.target.key = where.key;
    if (planned.kind == Kind::put)
      origin.post_put(Context{index}, planned.target, planned.update.operand, planned.options);
    if (planned.kind == Kind::get)
      origin.post_get(Context{index}, planned.target, planned.update.result, planned.options);
    if (planned.kind == Kind::atomic)
      origin.post_accumulate(Context{index}, planned.target, planned.update, planned.options);
  }
  std::vector<int> completions(plan.size());
  for (std::size_t count = 0; count < plan.size(); ++count) {
    const Completion completion = next_completion(origin);
    const auto index = static_cast<std::size_t>(completion.context);
    ASSERT_EQ(completion.kind, plan.at(index).kind);
    EXPECT_EQ(completion.status.error, plan[index].error) << index;
    EXPECT_FALSE(completion.status.may_have_taken_effect);
    EXPECT_EQ(++completions[index], 1);
  }
  EXPECT_TRUE(origin.flush().wait().ok());
}

TEST_P(Access, RandomConcurrentOperationsAgreeWithAPlainModel) {
  Endpoint c{options(0)};
  const std::array origins{&a, &c, &b};  // the last reaches itself
  const std::array targets{to_b, c.connect(b.address()), b.self()};
  const std::array sources{to_a, b.connect(c.address()), b.self()};
  for (std::uint64_t seed = 1; seed <= 4; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Model model(seed + 4 * static_cast<std::uint64_t>(GetParam()), origins.size(), 80);
    const Exposed exposed(b, model.region_size(), seed % 2 == 0);
    {
      std::vector<std::jthread> threads;
      threads.reserve(origins.size());
      for (std::size_t index = 0; index < origins.size(); ++index)
        threads.emplace_back(
            [&, index] { carry_out(*origins[index], exposed.at(targets[index]), model.plan(index)); });
    }
    model.verify(exposed.bytes.data());
    for (std::size_t index = 0; index < origins.size(); ++index) {
      for (const Tag tag : model.notices(index))
        EXPECT_EQ(b.receive(sources[index], any_tag, {}, after(patience)).wait().tag, tag);
    }
    EXPECT_FALSE(b.probe(any_peer, any_tag));
  }
}

TEST_P(Access, AWrongKeyRightRangeOrAlignmentIsNamedAndTouchesNothing) {
  on_both_kinds_of_memory([&](bool allocated) {
    constexpr std::size_t size = 256 << 10;
    constexpr std::uint64_t base = 4096;
    const Exposed open(b, size, allocated, {.base = base});
    const Exposed readable(b, size, allocated, {.rights = Rights::read});
    const Exposed writable(b, size, allocated, {.rights = Rights::write});
    const auto expect = [](Request request, Errc error) {
      const Status status = request.wait();
      EXPECT_EQ(status.error, error) << describe(status.error);
      EXPECT_FALSE(status.may_have_taken_effect);
    };
    for (const std::size_t length : {8, 20'000, 200'000}) {
      Payload bytes(length, std::byte{1});
      const AccessOptions noticed{.notice = Notice{}};
      const Update add{.operand = bytes};
      expect(a.put({to_b, Key{1}}, bytes, noticed), Errc::wrong_key);
      expect(a.get({to_b, Key{1}}, bytes), Errc::wrong_key);
      expect(a.put(readable.at(to_b), bytes, noticed), Errc::access_denied);
      expect(a.get(writable.at(to_b), bytes), Errc::access_denied);
      expect(a.accumulate(writable.at(to_b), add), Errc::access_denied);
      for (const std::uint64_t offset : {base - 8, base + size - length + 8, ~std::uint64_t{7}}) {
        expect(a.put(open.at(to_b, offset), bytes, noticed), Errc::out_of_range);
        expect(a.get(open.at(to_b, offset), bytes), Errc::out_of_range);
        expect(a.accumulate(open.at(to_b, offset), add), Errc::out_of_range);
      }
      expect(a.put({to_b, open.region.key(), base, {4, size}}, bytes), Errc::out_of_range);
      expect(a.put({to_b, open.region.key(), base, {4, ~std::uint64_t{0}}}, bytes), Errc::out_of_range);
      expect(a.accumulate(open.at(to_b, base + 4), add), Errc::misaligned);
      const std::array<Extent, 2> late{{{0, length - 8}, {length + 4, 8}}};
      expect(a.accumulate({to_b, open.region.key(), base, {}, late}, add), Errc::misaligned);
      expect(a.put({to_b, open.region.key(), base, {3, 8}}, bytes), Errc::invalid_argument);
      expect(a.accumulate(open.at(to_b, base), {Op::bit_or, Number::f64, bytes}), Errc::invalid_argument);
      EXPECT_EQ(bytes, Payload(length, std::byte{1}));
    }
    std::uint64_t word = 1;
    expect(a.atomic(writable.at(to_b), Op::read, word, &word), Errc::access_denied);
    expect(a.atomic(readable.at(to_b), Op::add, word, &word), Errc::access_denied);
    expect(a.atomic(readable.at(to_b), Op::read, word, &word), Errc::ok);
    EXPECT_EQ(word, 0);
    EXPECT_TRUE(open.all({}) && readable.all({}) && writable.all({}));
    EXPECT_TRUE(a.put(open.at(to_b, base + size), {}, {.notice = Notice{Tag{5}, {}, 6}}).wait().ok());
    const Status notice = b.receive(to_a, any_tag, {}).wait();
    EXPECT_EQ(notice.tag, Tag{5});
    EXPECT_EQ(notice.immediate, 6);
  });
}

TEST_P(Access, EachPutInABurstSucceedsOrFailsAlone) {
  on_both_kinds_of_memory([&](bool allocated) {
    constexpr std::uint64_t count = 40'000;  // more than a window holds
    constexpr std::uint64_t far = std::uint64_t{1} << 32U;
    const Exposed exposed(b, count * sizeof count, allocated, {.base = far});
    const auto fate = [](std::uint64_t index) {
      return index % 997 == 0 ? Errc::wrong_key : index % 389 == 0 ? Errc::out_of_range : Errc::ok;
    };
    std::vector<std::uint64_t> words(count);
    for (std::uint64_t index = 0; index < count; ++index) {
      Target target = exposed.at(to_b, far + (count - 1 - index) * sizeof count);
      if (fate(index) == Errc::wrong_key) target.key = Key{1};
      if (fate(index) == Errc::out_of_range) target.offset = index % 2 == 0 ? target.offset - far : far - 1;
      a.post_put(Context{index}, target, bytes_of(words[index] = index));
    }
    for (std::uint64_t done = 0; done < count; ++done) {
      const Completion completion = next_completion(a);
      ASSERT_EQ(completion.status.error, fate(static_cast<std::uint64_t>(completion.context)));
    }
    for (std::uint64_t index = 0; index < count; ++index)
      ASSERT_EQ(exposed.word<std::uint64_t>(count - 1 - index).load(), fate(index) == Errc::ok ? index : 0);
  });
}

TEST_P(Access, AFlushReportsWhatHadNoCompletionLeftAndOnlyOnce) {
  const Exposed exposed(b, 8, false);
  const std::uint64_t word = 1;
  for (const Peer flushed : {to_b, any_peer}) {
    ASSERT_TRUE(a.put(exposed.at(to_b, 1), bytes_of(word), {.local = true}).wait().ok());
    const Status status = a.flush(flushed).wait();
    EXPECT_EQ(status.error, Errc::out_of_range);
    EXPECT_EQ(status.peer, to_b);
    EXPECT_TRUE(a.flush(flushed).wait().ok());
  }
}

TEST_P(Access, RemoteAtomicsAndTheOwnersLoseNoUpdate) {
  on_both_kinds_of_memory([&](bool allocated) {
    constexpr std::uint64_t remote = 100'000;  // more than a window holds
    const Exposed exposed(b, 8, allocated);
    std::uint64_t own = 0;
    {
      const std::jthread owner([&](const std::stop_token& stop) {
        for (; !stop.stop_requested(); ++own) {
          exposed.word<std::uint64_t>().fetch_add(1);
          if (own % 256 == 0) std::this_thread::yield();
        }
      });
      const std::uint64_t one = 1;
      for (std::uint64_t count = 0; count < remote;) {
        const Errc result = a.try_accumulate(exposed.at(to_b), {.operand = bytes_of(one)});
        ASSERT_TRUE(result == Errc::ok || result == Errc::would_block);
        result == Errc::ok ? static_cast<void>(++count) : static_cast<void>(a.poll());
      }
      ASSERT_TRUE(a.flush(to_b).wait().ok());
    }
    EXPECT_EQ(exposed.word<std::uint64_t>().load(), own + remote);
  });
}

TEST_P(Access, AClosedRegionIsNeverTouchedAndItsKeyCanNameAnother) {
  on_both_kinds_of_memory([&](bool allocated) {
    const Payload ones(8 << 20, std::byte{1});
    for (const std::size_t length : {std::size_t{1000}, ones.size()}) {
      Exposed exposed(b, ones.size(), allocated, {.key = Key{9}});
      EXPECT_THROW(static_cast<void>(b.expose({}, {.key = Key{9}})), Error);
      Errc error = Errc::ok;
      {
        const std::jthread origin([&] {
          while (error == Errc::ok) error = a.put({to_b, Key{9}}, {ones.data(), length}).wait().error;
        });
        EXPECT_TRUE(eventually([&] { return exposed.word<std::uint8_t>().load() != 0; }));
        exposed.region.close();
        std::ranges::fill(exposed.bytes, std::byte{2});
      }
      EXPECT_TRUE(error == Errc::region_closed || error == Errc::wrong_key) << describe(error);
      EXPECT_TRUE(exposed.all(std::byte{2}));
    }
  });
}

TEST_P(Access, AnAbandonedGetLeavesItsBufferAloneAndThePeerUsable) {
  on_both_kinds_of_memory([&](bool allocated) {
    const Exposed exposed(b, 16 << 20, allocated);
    for (const std::size_t length : {std::size_t{64}, exposed.bytes.size()}) {
      Payload local(length);
      static_cast<void>(a.get(exposed.at(to_b), local).test());
      std::ranges::fill(local, std::byte{1});
      static_cast<void>(a.put(exposed.at(to_b), exposed.bytes.first(length)).test());
      EXPECT_TRUE(a.flush(to_b).wait().ok());
      EXPECT_TRUE(local == Payload(length, std::byte{1}));
    }
  });
}

TEST_P(Access, ATallyCountsEachOperationOnceAndWakesItsOwner) {
  Tally tally;
  const Exposed exposed(b, 1 << 20, true, {.tally = &tally});
  Payload bytes(200'000, std::byte{1});
  while (!b.arm()) b.poll();
  EXPECT_TRUE(a.put({to_b, exposed.region.key(), 0, {50'000, 60'000}}, bytes).wait().ok());
  pollfd woken{b.descriptor(), POLLIN, 0};
  EXPECT_EQ(poll(&woken, 1, static_cast<int>(patience.count())), 1);
  EXPECT_TRUE(a.accumulate(exposed.at(to_b), {.operand = bytes}).wait().ok());
  EXPECT_TRUE(
      a.get(exposed.at(to_b), bytes, {.notice = Notice{.tag = Tag{3}, .as_completion = true}}).wait().ok());
  const Completion notice = next_completion(b);
  EXPECT_EQ(notice.kind, Kind::notice);
  EXPECT_EQ(notice.status.tag, Tag{3});
  EXPECT_EQ(tally.writes, 2);
  EXPECT_EQ(tally.reads, 1);
}

TEST_P(Access, NoticesThatNobodyPollsSlowTheirOriginAndAllArrive) {
  Options small = options(1);
  small.unexpected_messages = 16 << 10;
  Endpoint target(small);
  const Exposed exposed(target, 8, true);
  const Target where = exposed.at(a.connect(target.address()));
  const auto notify = [&](std::uint64_t number) {
    return a.try_put(where, {}, {.notice = Notice{.tag = Tag{number}, .as_completion = true}}) == Errc::ok;
  };
  std::uint64_t sent = 0;
  for (auto quiet_at = after(100ms); std::chrono::steady_clock::now() < quiet_at; a.poll()) {
    for (; notify(sent); quiet_at = after(100ms)) ASSERT_LT(++sent, small.unexpected_messages);
  }
  for (std::uint64_t number = 0; number < sent; ++number)
    ASSERT_EQ(next_completion(target).status.tag, Tag{number});
  EXPECT_TRUE(eventually([&] { return notify(sent); }));
}

// Its arithmetic is the same on every route.
template <class T>
void check_arithmetic(Endpoint& endpoint) {
  const Exposed exposed(endpoint, 64, true);
  const auto after_op = [&](T start, Op op, T operand, T compare = {}) {
    std::memcpy(exposed.bytes.data(), &start, sizeof start);
    T value{};
    EXPECT_TRUE(endpoint.atomic(exposed.at(endpoint.self()), op, operand, compare, &value).wait().ok());
    EXPECT_EQ(value, start);
    std::memcpy(&value, exposed.bytes.data(), sizeof value);
    return static_cast<double>(value);
  };
  const auto low = static_cast<T>(std::is_signed_v<T> ? -2 : 2);
  const std::vector<double> results{after_op(5, Op::add, 3),
                                    after_op(5, Op::multiply, 3),
                                    after_op(5, Op::min, low),
                                    after_op(low, Op::max, 5),
                                    after_op(5, Op::logical_and, 3),
                                    after_op(0, Op::logical_or, 0),
                                    after_op(5, Op::logical_xor, 3),
                                    after_op(5, Op::compare_swap, 9, 5),
                                    after_op(5, Op::swap_if_unequal, 9, 5),
                                    after_op(5, Op::swap_if_less, 9, 4),
                                    after_op(5, Op::swap_if_less_or_equal, 9, 6),
                                    after_op(5, Op::swap_if_greater, 9, 5),
                                    after_op(5, Op::swap_if_greater_or_equal, 9, 5)};
  EXPECT_EQ(results, (std::vector<double>{8, 15, static_cast<double>(low), 5, 1, 0, 0, 9, 5, 9, 5, 5, 9}));
  EXPECT_EQ(exposed.bytes[sizeof(T)], std::byte{});
}

TEST(Atomics, EveryTypeComputesAsTheLanguageDoes) {
  Endpoint endpoint({.rails = {"udp:lo"}});
  [&]<class... T>(std::tuple<T...>) {
    (check_arithmetic<T>(endpoint), ...);
  }(std::tuple<std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t, std::uint32_t,
               std::int64_t, std::uint64_t, float, double, long double>{});
}

}  // namespace
}  // namespace sluice::test
