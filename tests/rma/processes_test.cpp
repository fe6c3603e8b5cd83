// One-sided operations on a process that is stopped, or killed.
#include <sys/wait.h>

#include "tests/rma/exposed.hpp"

namespace sluice::test {
namespace {

constexpr std::size_t region_size = 4 << 20;
constexpr Key allocated_key{1};
constexpr Key ordinary_key{2};

class OtherProcess : public EveryRoute {
 protected:
  // It exposes memory of both kinds, says hello, and makes no further call.
  Process start_target() {
    return Process::fork([greeted = origin.address(), side = options(1)] {
      Endpoint endpoint(side);
      const Exposed allocated(endpoint, region_size, true, {.key = allocated_key});
      const Exposed ordinary(endpoint, region_size, false, {.key = ordinary_key});
      const Address own = endpoint.address();
      EXPECT_TRUE(endpoint.send(endpoint.connect(greeted), Tag{}, bytes_of(own)).wait().ok());
      std::this_thread::sleep_for(2 * patience);
    });
  }

  static void stop(const Process& process) {
    process.signal(SIGSTOP);
    siginfo_t news{};
    ASSERT_EQ(waitid(P_PID, static_cast<id_t>(process.pid()), &news, WSTOPPED | WNOWAIT), 0);
  }

  // Only silence tells an embedded engine of a death.
  [[nodiscard]] Options impatient() const {
    Options chosen = options(0);
    if (GetParam() == Way::embedded) chosen.timeout = 2s;
    return chosen;
  }

  Endpoint origin{impatient()};
  Process target = start_target();
  Address address = origin.address();  // the target's, once it has said hello
  Peer peer = origin.receive(any_peer, Tag{}, bytes_of(address), after(patience)).wait().peer;
};
SLUICE_ON_EVERY_ROUTE(OtherProcess);

class Stopped : public OtherProcess {};
INSTANTIATE_TEST_SUITE_P(Over, Stopped, testing::Values(Way::shm, Way::one_daemon, Way::two_daemons),
                         name_of);

TEST_P(Stopped, ItsAllocatedMemoryIsStillServedAndItsOrdinaryMemoryWaits) {
  stop(target);
  const AccessOptions soon{.deadline = after(patience)};
  std::uint64_t waiting = 1;
  Request ordinary = origin.get({peer, ordinary_key}, bytes_of(waiting));
  for (const std::size_t size : {std::size_t{5}, std::size_t{16 << 10}, region_size - 11}) {
    const Payload sent = pattern(size, size);
    Payload read(size);
    ASSERT_EQ(origin.put({peer, allocated_key, 11}, sent, soon).wait().error, Errc::ok);
    ASSERT_EQ(origin.get({peer, allocated_key, 11}, read, soon).wait().error, Errc::ok);
    EXPECT_TRUE(read == sent);
  }
  for (std::uint64_t count = 0, before = 0; count < 100; ++count) {
    ASSERT_TRUE(origin.atomic({peer, allocated_key}, Op::add, std::uint64_t{1}, &before, soon).wait().ok());
    EXPECT_EQ(before, count);
  }
  EXPECT_EQ(origin.get({peer, allocated_key, region_size}, bytes_of(waiting), soon).wait().error,
            Errc::out_of_range);
  EXPECT_FALSE(ordinary.test());
  target.signal(SIGCONT);
  EXPECT_TRUE(ordinary.wait().ok());
  EXPECT_EQ(waiting, 0);
}

TEST_P(Stopped, AnOriginThatItNeverHeardOfIsServedToo) {
  stop(target);
  Endpoint late(options(0));
  const Target word{late.connect(address), allocated_key};
  for (std::uint64_t count = 0, before = 0; count < 10; ++count) {
    ASSERT_TRUE(
        late.atomic(word, Op::add, std::uint64_t{1}, &before, {.deadline = after(patience)}).wait().ok());
    EXPECT_EQ(before, count);
  }
  target.signal(SIGCONT);
}

TEST_P(Stopped, AFailureGoesToTheFlushThatCoversIt) {
  stop(target);
  std::uint64_t word = 0;
  Request slow = origin.get({peer, ordinary_key}, bytes_of(word));
  Request before = origin.flush(peer);
  // On one host it fails at once.
  const Errc at_once = origin.try_put({peer, allocated_key, region_size}, bytes_of(word));
  Request covering = origin.flush(peer);
  EXPECT_TRUE(origin.put({peer, allocated_key}, {}).wait().ok());
  target.signal(SIGCONT);
  EXPECT_TRUE(before.wait().ok());
  EXPECT_EQ(at_once == Errc::ok ? covering.wait().error : at_once, Errc::out_of_range);
}

TEST_P(OtherProcess, ItsDeathFailsEveryOperationAndTheFlush) {
  stop(target);
  Payload bytes(region_size);
  EXPECT_EQ(origin.try_put({peer, ordinary_key}, {bytes.data(), 8}), Errc::ok);
  std::vector<Request> requests;
  for (const std::size_t size : {std::size_t{8}, region_size}) {
    requests.push_back(origin.put({peer, ordinary_key}, {bytes.data(), size}, {.notice = Notice{}}));
    requests.push_back(origin.get({peer, ordinary_key}, {bytes.data(), size}));
  }

  requests.push_back(origin.put({peer, ordinary_key}, {bytes.data(), 8}, {.fence = true}));
  requests.push_back(origin.flush(peer));
  target.signal(SIGKILL);
  for (Request& request : requests) {
    const Status status = request.wait();
    EXPECT_TRUE(status.error == Errc::peer_died || status.error == Errc::peer_unreachable)
        << describe(status.error);
    EXPECT_EQ(status.peer, peer);
  }
  EXPECT_FALSE(origin.put({peer, allocated_key}, {}).wait().ok());
  EXPECT_TRUE(origin.flush().wait().ok());
}

}  // namespace
}  // namespace sluice::test
