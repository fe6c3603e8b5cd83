// What a host can do to the processes on it, seen through the public API.
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <filesystem>
#include <random>

#include "tests/same_host/host.hpp"
#include "tests/same_host/job.hpp"
#include "tests/support/network.hpp"

namespace sluice::test {
namespace {

using namespace std::chrono_literals;
using Numbers = std::vector<std::size_t>;

constexpr uid_t some_user = 61001;
constexpr uid_t other_user = 61002;

// Sends to all of `others` and receives from all of them at once, and checks every byte.
void exchange(Rank& rank, const Numbers& others, std::size_t size) {
  const std::vector<std::byte> message = pattern(size, rank.number + size);
  std::vector<std::vector<std::byte>> buffers(others.size(), std::vector<std::byte>(size));
  std::vector<Request> requests;
  for (std::size_t index = 0; index < others.size(); ++index) {
    const Peer peer = rank.peer(others[index]);
    requests.push_back(rank.endpoint.send(peer, Tag{size}, message));
    requests.push_back(rank.endpoint.receive(peer, Tag{size}, buffers[index]));
  }
  for (Request& request : requests) EXPECT_EQ(describe(request.wait().error), describe(Errc::ok));
  for (std::size_t index = 0; index < others.size(); ++index) {
    EXPECT_TRUE(buffers[index] == pattern(size, others[index] + size))
        << size << " bytes from " << others[index];
  }
}

Numbers all_but(const Rank& rank) {
  Numbers others;
  for (std::size_t step = 1; step < rank.size; ++step) others.push_back((rank.number + step) % rank.size);
  return others;
}

void expect_carrier(Rank& rank, const Numbers& others, std::string_view carrier) {
  for (const std::size_t other : others) EXPECT_EQ(rank.endpoint.carrier(rank.peer(other)), carrier) << other;
  rank.barrier();
}

auto every_size_over(std::string_view carrier) {
  return [carrier](Rank& rank) {
    for (const std::size_t threshold : {1, 28, 8 << 10, 16 << 10, 512 << 10, 3 << 20}) {
      for (const std::size_t size : {threshold - 1, threshold, threshold + 1})
        exchange(rank, all_but(rank), size);
    }
    expect_carrier(rank, all_but(rank), carrier);
  };
}

void limit(int resource, rlim_t value) {
  const rlimit both{value, value};
  ASSERT_EQ(setrlimit(resource, &both), 0);
}

void become_user(uid_t user) {
  ASSERT_EQ(setresuid(user, user, user), 0);
  // A change of user resets both.
  prctl(PR_SET_DUMPABLE, 1);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
}

// Root is exempt from the kernel's limit on descriptors in flight.
void become_ordinary() {
  limit(RLIMIT_NOFILE, 1024);
  if (geteuid() == 0) become_user(some_user);
}

std::size_t open_descriptors() {
  const std::filesystem::directory_iterator entries("/proc/self/fd");
  return std::distance(begin(entries), end(entries));
}

TEST(SameHost, CarriesEverySize) { Job(2).run(every_size_over("shm")); }

TEST(SameHost, CarriesEverySizeWhicheverSideIsDeniedCrossMemoryAttach) {
  const auto deny = [] { forbid_cross_memory_attach(SECCOMP_RET_ERRNO | EPERM); };
  Job(2).run(every_size_over("shm"), deny);
  Job one_sided(2);
  one_sided.start(every_size_over("shm"), deny);
  one_sided.run(every_size_over("shm"));
}

// Each is pid 1 to itself, so one that trusted its peer's pid would write to its own memory.
TEST(SameHost, NeverAttachesToAPeerInAnotherPidNamespace) {
  SLUICE_REQUIRE_NAMESPACES();
  Job(2).run(every_size_over("shm"), [] {
    ASSERT_EQ(unshare(CLONE_NEWPID), 0);
    if (const pid_t inner = fork(); inner != 0) {
      int status = -1;
      waitpid(inner, &status, 0);
      _exit(status == 0 ? 0 : 1);
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    forbid_cross_memory_attach(SECCOMP_RET_KILL_PROCESS);
  });
}

TEST(SameHost, NeedsNoRoomInDevShmAndNoLockedMemory) {
  SLUICE_REQUIRE_NAMESPACES();
  Job(2).run(every_size_over("shm"), [] {
    ASSERT_EQ(unshare(CLONE_NEWNS), 0);
    ASSERT_EQ(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
    ASSERT_EQ(mount("tiny", "/dev/shm", "tmpfs", 0, "size=4k,nr_inodes=1"), 0);
    limit(RLIMIT_MEMLOCK, 0);
    become_user(some_user);
  });
}

TEST(SameHost, TwoUsersTalkThroughTheEngine) {
  SLUICE_REQUIRE_NAMESPACES();
  Job job(2);
  job.start(every_size_over("udp"), [] { become_user(some_user); });
  job.run(every_size_over("udp"), [] { become_user(other_user); });
}

TEST(SameHost, TwoContainersTalkThroughTheEngine) {
  SLUICE_REQUIRE_NAMESPACES();
  const TwoHosts hosts;
  Job job(2);
  job.start(every_size_over("udp"), {}, {.host = &hosts.a});
  job.run(every_size_over("udp"), {}, {.host = &hosts.b});
}

// Until something fails, which it returns. What does arrive must be whole and in order.
Errc echo_until_error(Rank& rank, Peer peer, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  for (std::uint64_t round = 0;; ++round) {
    const std::vector<std::byte> message = pattern(random() % (std::size_t{64} << random() % 17), round);
    std::vector<std::byte> buffer(message.size());
    Request receive = rank.endpoint.receive(peer, Tag{}, buffer);
    const Status sent = rank.endpoint.send(peer, Tag{}, message).wait();
    const Status received = receive.wait();
    EXPECT_TRUE(!received.ok() || buffer == message) << "round " << round;
    if (!sent.ok() || !received.ok()) return sent.ok() ? received.error : sent.error;
  }
}

TEST(SameHost, SigkillAtAnyPointFailsThePeersOperationsAndLeavesNothing) {
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    const auto survive = [&](Rank& rank) {
      const std::size_t descriptors = open_descriptors();
      const Peer peer = rank.peer(1);
      const Request first = rank.endpoint.send(peer, Tag{1}, {});
      rank.barrier();
      EXPECT_EQ(describe(echo_until_error(rank, peer, seed)), describe(Errc::peer_died));
      EXPECT_TRUE(eventually([&] {
        rank.endpoint.poll();
        return channel_mappings().empty() && open_descriptors() == descriptors;
      }));
    };
    const auto die = [&](Rank& rank) {
      rank.barrier();
      sigevent event{.sigev_signo = SIGKILL, .sigev_notify = SIGEV_SIGNAL};
      const itimerspec delay{.it_value = {.tv_nsec = static_cast<long>(1 + seed * seed * seed * 2000)}};
      timer_t timer{};
      ASSERT_EQ(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
      ASSERT_EQ(timer_settime(timer, 0, &delay, nullptr), 0);
      echo_until_error(rank, rank.peer(0), seed);
    };
    Job job(2);
    job.start(survive, [&] {
      if (seed % 3 == 0) forbid_cross_memory_attach(SECCOMP_RET_ERRNO | EPERM);
    });
    job.start(die);
    const Outcome outcome = job[0].wait();
    ASSERT_TRUE(outcome.ok()) << outcome;
    EXPECT_EQ(job[1].wait().signal, SIGKILL);
  }
}

TEST(SameHost, CompletedSendsOutliveASenderThatEndsWithoutClosing) {
  for (const std::size_t size : {8, 300, 1500}) {
    for (const std::uint64_t count : {4001, 4006, 4011}) {
      SCOPED_TRACE(testing::Message() << count << " of " << size << " bytes");
      const std::vector<std::byte> text = pattern(size + count, 1);
      const auto message = [&](std::uint64_t number) { return Bytes(text).subspan(number, size); };
      Job job(2);
      job.start([&](Rank& rank) {
        const Peer peer = rank.peer(1);
        for (std::uint64_t number = 0; number < count; ++number) {
          rank.endpoint.send(peer, Tag{}, message(number)).wait();
        }
        _exit(0);
      });
      job.run([&](Rank& rank) {
        const Peer peer = rank.peer(0);
        std::vector<std::byte> buffer(size);
        std::uint64_t received = 0;
        while (rank.endpoint.receive(peer, Tag{}, buffer).wait().ok()) {
          ASSERT_LT(received, count);
          ASSERT_TRUE(std::ranges::equal(buffer, message(received++)));
        }
        EXPECT_EQ(received, count);
      });
    }
  }
}

TEST(SameHost, AnAbandonedReceiveIsNeverWrittenToAgain) {
  constexpr std::size_t size = 8 << 20;
  constexpr std::uint64_t rounds = 30;
  Job job(2);
  job.start([&](Rank& rank) {
    const std::vector<std::byte> message = pattern(size, 1);
    for (std::uint64_t round = 0; round < rounds; ++round) {
      const Errc error = rank.endpoint.send(rank.peer(1), Tag{round}, message).wait().error;
      EXPECT_TRUE(error == Errc::ok || error == Errc::abandoned_by_peer) << describe(error);
      rank.barrier();
    }
  });
  job.run([&](Rank& rank) {
    const std::vector<std::byte> zeros(size);
    std::vector<std::byte> buffer(size);
    for (std::uint64_t round = 0; round < rounds; ++round) {
      while (!rank.endpoint.probe(rank.peer(0), Tag{round})) rank.endpoint.poll();
      rank.endpoint.receive(rank.peer(0), Tag{round}, buffer)
          .wait_until(std::chrono::steady_clock::now() + round * 10us);
      std::memset(buffer.data(), 0, size);
      rank.barrier();
      EXPECT_EQ(std::memcmp(buffer.data(), zeros.data(), size), 0) << "round " << round;
    }
  });
}

TEST(SameHost, APeerThatScribblesOverItsRingsIsCutOffAndNoOtherNotices) {
  Job job(3);
  job.start([](Rank& rank) {
    exchange(rank, {1, 2}, 100);
    Request pending = rank.endpoint.receive(rank.peer(1), Tag{}, {});
    rank.barrier();
    EXPECT_EQ(describe(pending.wait().error), describe(Errc::protocol_violation));
    exchange(rank, {2}, 1 << 20);
    rank.barrier();
  });
  job.start([](Rank& rank) {
    exchange(rank, {0}, 100);
    const std::vector<ChannelMapping> mappings = channel_mappings();
    // Mappings of its own, since the endpoint may drop the others as soon as the damage is seen.
    std::vector<MutableBytes> aliases;
    for (const ChannelMapping& mapping : mappings) {
      void* const alias = mremap(mapping.bytes.data(), 0, mapping.bytes.size(), MREMAP_MAYMOVE);
      aliases.emplace_back(static_cast<std::byte*>(alias), mapping.bytes.size());
    }
    rank.barrier();
    for (const MutableBytes alias : aliases) std::ranges::copy(pattern(alias.size(), 1), alias.begin());
    rank.barrier();
  });
  job.run([](Rank& rank) {
    exchange(rank, {0}, 100);
    rank.barrier();
    exchange(rank, {0}, 1 << 20);
    rank.barrier();
  });
}

TEST(SameHost, MakesSteadyProgressWithEightProcessesToACore) {
  const auto on_one_core = [core = sched_getcpu()] {
    cpu_set_t cores{};
    CPU_SET(core, &cores);
    ASSERT_EQ(sched_setaffinity(0, sizeof cores, &cores), 0);
  };
  Job(8).run(
      [](Rank& rank) {
        for (std::size_t round = 0; round < 300; ++round) {
          exchange(rank, all_but(rank), round % 30 == 0 ? 300'000 : round);
        }
      },
      on_one_core);
}

TEST(SameHost, SixtyFourRanksStartAnAllToAllWithinTheMemoryBudget) {
  constexpr std::size_t budget = 14 << 20;  // for each endpoint, as docs/same-host.md states
  Job job(64);
  job.run(
      [](Rank& rank) {
        exchange(rank, all_but(rank), 100);
        exchange(rank, all_but(rank), 40'000);
        for (const ChannelMapping& mapping : channel_mappings()) rank.add_to_tally(mapping.bytes.size() / 2);
        expect_carrier(rank, all_but(rank), "shm");
      },
      become_ordinary);
  EXPECT_LE(job.tally(), 64 * budget);
}

// Every rank and each of a few hubs open to each other at the same moment, which gives a hub as many
// channels as an all-to-all would.
TEST(SameHost, ThreeHundredEndpointsFitTheUsualDescriptorLimit) {
  constexpr std::size_t hubs = 4;
  Job(300).run(
      [](Rank& rank) {
        Numbers others = all_but(rank);
        std::erase_if(others, [&](std::size_t other) { return rank.number >= hubs && other >= hubs; });
        exchange(rank, others, 100);
        exchange(rank, others, 40'000);
        expect_carrier(rank, others, "shm");
      },
      become_ordinary);
}

TEST(SameHost, PeersBeyondTheDescriptorLimitUseTheEngine) {
  Job job(48);
  job.start(
      [](Rank& rank) {
        exchange(rank, all_but(rank), 100);
        exchange(rank, all_but(rank), 40'000);
        const Statistics statistics = rank.endpoint.statistics();
        EXPECT_GT(statistics.same_host.messages_sent, 0);
        EXPECT_GT(statistics.engine.messages_sent, 0);
      },
      [] { limit(RLIMIT_NOFILE, 64); });
  job.run([](Rank& rank) {
    exchange(rank, {0}, 100);
    exchange(rank, {0}, 40'000);
  });
}

}  // namespace
}  // namespace sluice::test
