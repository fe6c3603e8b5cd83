// Remote memory access and atomics, as libfabric's callers see them.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>

#include <numeric>
#include <vector>

#include "tests/provider/station.hpp"

namespace sluice::test {
namespace {

using testing::ElementsAre;
using Word = std::uint64_t;

constexpr std::uint64_t remote_access = FI_REMOTE_READ | FI_REMOTE_WRITE;
constexpr std::uint64_t key = 0xfeed'0000'0000'0001;
constexpr int patience_ms = static_cast<int>(patience.count());

Owned<fid_mr> expose(const Station& station, void* bytes, std::size_t size, std::uint64_t its_key = key,
                     std::uint64_t access = remote_access) {
  return open_with<fid_mr>(fi_mr_reg, station.domain.get(), bytes, size, access, 0, its_key, 0);
}

// Unless a test reads its queue or counters, the target makes no call.
class Accesses : public Routed {
 protected:
  static constexpr StationSettings settings{.more_caps = FI_RMA | FI_ATOMIC | FI_FENCE | FI_RMA_EVENT};

  void succeed(ssize_t posted, std::uint64_t flags) const {
    check(posted);
    const Station::Event event = origin_.next();
    EXPECT_EQ(event.err, 0);
    EXPECT_EQ(event.flags, flags);
  }

  // The entry's error, and the text that goes with it.
  [[nodiscard]] std::pair<int, std::string> failure(ssize_t posted) const {
    check(posted);
    const Station::Event event = origin_.next();
    return {event.err, fi_cq_strerror(origin_.queue.get(), event.prov_errno, nullptr, nullptr, 0)};
  }

  std::vector<Word> words_ = std::vector<Word>(1 << 16);
  Station origin_{settings};
  Station target_{settings};
  fi_addr_t peer_ = origin_.meet(target_.name());
  Owned<fid_mr> region_ = expose(target_, words_.data(), words_.size() * sizeof(Word));
};
INSTANTIATE_TEST_SUITE_P(SameHost, Accesses, testing::Values("on", "off"),
                         [](const auto& route) { return std::string(route.param); });

TEST_P(Accesses, WritesAndReadsPiecesAtAnyOffset) {
  std::string out(300001, '\0');
  std::iota(out.begin(), out.end(), 1);
  std::string in(out.size(), '\0');
  const std::array from{iovec{out.data(), 7}, iovec{&out[7], out.size() - 7}};
  const std::array to{iovec{in.data(), 100000}, iovec{&in[100000], in.size() - 100000}};
  succeed(fi_writev(origin_.ep(), from.data(), nullptr, 2, peer_, 3, key, nullptr), FI_RMA | FI_WRITE);
  succeed(fi_readv(origin_.ep(), to.data(), nullptr, 2, peer_, 3, key, nullptr), FI_RMA | FI_READ);
  region_.reset();
  EXPECT_TRUE(in == out);
  EXPECT_TRUE(std::string(reinterpret_cast<char*>(words_.data()) + 3, out.size()) == out);
}

TEST_P(Accesses, AnInjectedBufferIsFreeAtOnceAndCountsWhenApplied) {
  constexpr Word count = 5000;
  std::array<Word, 2> reused{};
  for (Word index = 0; index < count; ++index) {
    reused = {index, 1};
    check(fi_inject_write(origin_.ep(), reused.data(), sizeof(Word), peer_, (index + 2) * sizeof(Word), key));
    check(fi_inject_atomic(origin_.ep(), reused.data(), 2, peer_, 0, key, FI_UINT64, FI_SUM));
  }
  check(fi_cntr_wait(origin_.sent.get(), 2 * count, patience_ms));
  region_.reset();
  EXPECT_EQ(words_[0], count * (count - 1) / 2);
  EXPECT_EQ(words_[1], count);
  for (Word index = 0; index < count; ++index) ASSERT_EQ(words_[index + 2], index);
  EXPECT_TRUE(origin_.quiet());
  EXPECT_EQ(fi_inject_write(origin_.ep(), words_.data(), 4097, peer_, 0, key), -FI_EMSGSIZE);
}

TEST_P(Accesses, InjectedWritesOutliveTheirEndpoint) {
  for (Word index = 0; index < 200; ++index) {
    check(fi_inject_write(origin_.ep(), &index, sizeof index, peer_, index * sizeof index, key));
  }
  origin_.endpoint.reset();
  region_.reset();
  for (Word index = 0; index < 200; ++index) ASSERT_EQ(words_[index], index);
}

TEST_P(Accesses, RemoteDataArrivesAfterItsBytesAndTakesNoReceive) {
  const std::vector<Word> out(40000, 9);
  check(fi_recv(target_.ep(), nullptr, 0, nullptr, FI_ADDR_UNSPEC, nullptr));
  const fi_addr_t source = target_.meet(origin_.name());
  check(
      fi_writedata(origin_.ep(), out.data(), out.size() * sizeof(Word), nullptr, 77, peer_, 0, key, nullptr));
  const Station::Event event = target_.next();
  EXPECT_EQ(event.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
  EXPECT_EQ(event.data, 77);
  EXPECT_EQ(event.len, out.size() * sizeof(Word));
  EXPECT_EQ(event.source, source);
  EXPECT_TRUE(std::equal(out.begin(), out.end(), words_.begin()));
  EXPECT_TRUE(target_.quiet());
}

TEST_P(Accesses, EachOperationMeansWhatLibfabricSays) {
  // On 12, with the operand 10. Comparisons are with 11, 12 and 13 in turn.
  const std::vector<std::pair<fi_op, std::array<Word, 3>>> cases{{FI_MIN, {10, 10, 10}},
                                                                 {FI_MAX, {12, 12, 12}},
                                                                 {FI_SUM, {22, 22, 22}},
                                                                 {FI_PROD, {120, 120, 120}},
                                                                 {FI_LOR, {1, 1, 1}},
                                                                 {FI_LAND, {1, 1, 1}},
                                                                 {FI_BOR, {14, 14, 14}},
                                                                 {FI_BAND, {8, 8, 8}},
                                                                 {FI_LXOR, {0, 0, 0}},
                                                                 {FI_BXOR, {6, 6, 6}},
                                                                 {FI_ATOMIC_READ, {12, 12, 12}},
                                                                 {FI_ATOMIC_WRITE, {10, 10, 10}},
                                                                 {FI_CSWAP, {12, 10, 12}},
                                                                 {FI_CSWAP_NE, {10, 12, 10}},
                                                                 {FI_CSWAP_LE, {10, 10, 12}},
                                                                 {FI_CSWAP_LT, {10, 12, 12}},
                                                                 {FI_CSWAP_GE, {12, 10, 10}},
                                                                 {FI_CSWAP_GT, {12, 12, 10}},
                                                                 {FI_MSWAP, {14, 8, 8}}};
  const std::array<Word, 3> start{12, 12, 12};
  const std::array<Word, 3> operand{10, 10, 10};
  const std::array<Word, 3> compare{11, 12, 13};
  for (const auto& [op, expected] : cases) {
    std::array<Word, 3> before{};
    std::array<Word, 3> found{};
    succeed(
        fi_atomic(origin_.ep(), start.data(), 3, nullptr, peer_, 8, key, FI_UINT64, FI_ATOMIC_WRITE, nullptr),
        FI_ATOMIC | FI_WRITE);
    succeed(op < FI_CSWAP
                ? fi_fetch_atomic(origin_.ep(), operand.data(), 3, nullptr, before.data(), nullptr, peer_, 8,
                                  key, FI_UINT64, op, nullptr)
                : fi_compare_atomic(origin_.ep(), operand.data(), 3, nullptr, compare.data(), nullptr,
                                    before.data(), nullptr, peer_, 8, key, FI_UINT64, op, nullptr),
            FI_ATOMIC | FI_READ);
    succeed(fi_read(origin_.ep(), found.data(), sizeof found, nullptr, peer_, 8, key, nullptr),
            FI_RMA | FI_READ);
    EXPECT_EQ(before, start) << op;
    EXPECT_EQ(found, expected) << op;
  }
}

TEST_P(Accesses, AtomicsTakePiecesAndSayWhatTheySupport) {
  std::array<float, 3> operand{1.5, 2.5, 3.5};
  std::array<float, 3> before{};
  const std::array operands{fi_ioc{&operand[2], 1}, fi_ioc{operand.data(), 2}};
  std::array results{fi_ioc{&before[1], 2}, fi_ioc{before.data(), 1}};
  for (int again = 0; again < 2; ++again) {
    succeed(fi_fetch_atomicv(origin_.ep(), operands.data(), nullptr, 2, results.data(), nullptr, 2, peer_, 0,
                             key, FI_FLOAT, FI_SUM, nullptr),
            FI_ATOMIC | FI_READ);
  }
  EXPECT_THAT(before, ElementsAre(2.5, 3.5, 1.5));

  fi_atomic_attr attributes{};
  std::size_t count = 0;
  EXPECT_EQ(fi_query_atomic(origin_.domain.get(), FI_LONG_DOUBLE, FI_MAX, &attributes, FI_FETCH_ATOMIC), 0);
  EXPECT_EQ(attributes.size, sizeof(long double));
  EXPECT_EQ(fi_compare_atomicvalid(origin_.ep(), FI_INT16, FI_MSWAP, &count), 0);
  EXPECT_EQ(fi_atomicvalid(origin_.ep(), FI_DOUBLE, FI_BOR, &count), -FI_EOPNOTSUPP);
  EXPECT_EQ(fi_atomicvalid(origin_.ep(), FI_FLOAT_COMPLEX, FI_SUM, &count), -FI_EOPNOTSUPP);
  EXPECT_EQ(fi_atomicvalid(origin_.ep(), FI_INT32, FI_CSWAP, &count), -FI_EOPNOTSUPP);
}

TEST_P(Accesses, AWrongKeyRightRangeOrAlignmentIsAnErrorThatNamesIt) {
  using testing::HasSubstr;
  using testing::Pair;
  const Word one = 1;
  const Owned<fid_mr> read_only = expose(target_, words_.data(), sizeof one, 2, FI_REMOTE_READ);
  const auto write = [&](std::uint64_t offset, std::uint64_t its_key) {
    return fi_inject_write(origin_.ep(), &one, sizeof one, peer_, offset, its_key);
  };
  EXPECT_THAT(failure(write(0, 3)), Pair(FI_EKEYREJECTED, HasSubstr("key")));
  EXPECT_THAT(failure(write(0, 2)), Pair(FI_EACCES, HasSubstr("right")));
  EXPECT_THAT(failure(write(words_.size() * sizeof one - 1, key)), Pair(FI_EACCES, HasSubstr("region")));
  EXPECT_THAT(failure(fi_inject_atomic(origin_.ep(), &one, 1, peer_, 4, key, FI_UINT64, FI_SUM)),
              Pair(FI_EINVAL, HasSubstr("align")));
  fid_mr* twin = nullptr;
  EXPECT_EQ(fi_mr_reg(target_.domain.get(), &one, 1, FI_REMOTE_READ, 0, key, 0, &twin, nullptr), -FI_ENOKEY);
  region_.reset();
  EXPECT_EQ(failure(write(0, key)).first, FI_EKEYREJECTED);
  EXPECT_EQ(fi_cntr_readerr(origin_.sent.get()), 5);
  EXPECT_EQ(std::ranges::count(words_, 0), words_.size());
}

TEST_P(Accesses, AFencedMessageFollowsTheWritesBeforeIt) {
  const std::vector<Word> out(words_.size(), 4);
  check(fi_recv(target_.ep(), nullptr, 0, nullptr, FI_ADDR_UNSPEC, nullptr));
  check(fi_write(origin_.ep(), out.data(), out.size() * sizeof(Word), nullptr, peer_, 0, key, nullptr));
  const fi_msg message{.addr = peer_};
  ASSERT_TRUE(eventually([&] { return fi_sendmsg(origin_.ep(), &message, FI_FENCE) == 0; }));
  EXPECT_EQ(origin_.next().flags, FI_RMA | FI_WRITE);
  EXPECT_EQ(target_.next().flags, FI_MSG | FI_RECV);
  EXPECT_TRUE(words_ == out);
}

TEST_P(Accesses, CountersOfTheEndpointAndOfARegionSeeRemoteEvents) {
  Word word = 0;
  const Word one = 1;
  fi_cntr_attr attributes{.wait_obj = FI_WAIT_UNSPEC};
  const auto counter = open_with<fid_cntr>(fi_cntr_open, target_.domain.get(), &attributes);
  const Owned<fid_mr> counted = expose(target_, &word, sizeof word, 2);
  check(fi_mr_bind(counted.get(), &counter->fid, FI_REMOTE_WRITE));
  check(fi_mr_enable(counted.get()));
  for (const std::uint64_t its_key : {key, Word{2}, key}) {
    check(fi_inject_write(origin_.ep(), &one, sizeof one, peer_, 0, its_key));
  }
  check(fi_cntr_wait(counter.get(), 1, patience_ms));
  EXPECT_EQ(word, 1);
  check(fi_cntr_wait(target_.received.get(), 3, patience_ms));
  EXPECT_EQ(fi_cntr_read(counter.get()), 1);
  EXPECT_EQ(fi_close(&counter->fid), -FI_EBUSY);
}

TEST_P(Accesses, ABasicRegionHasAddressesAndServesALaterEndpoint) {
  StationSettings basic = settings;
  basic.mr_mode = FI_MR_BASIC;
  Station station(basic);
  Word word = 0;
  const Owned<fid_mr> region = expose(station, &word, sizeof word, 0);
  station.endpoint = open_with<fid_ep>(fi_endpoint, station.domain.get(), station.info.get());
  check(fi_ep_bind(station.ep(), &station.addresses->fid, 0));
  check(fi_ep_bind(station.ep(), &station.queue->fid, FI_SEND | FI_RECV));
  check(fi_enable(station.ep()));
  const Word mark = 6;
  succeed(fi_write(origin_.ep(), &mark, sizeof mark, nullptr, origin_.meet(station.name()),
                   reinterpret_cast<std::uintptr_t>(&word), fi_mr_key(region.get()), nullptr),
          FI_RMA | FI_WRITE);
  EXPECT_EQ(word, mark);
}

}  // namespace
}  // namespace sluice::test
