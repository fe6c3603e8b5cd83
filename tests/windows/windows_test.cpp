// Windows, among real processes.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "rma/window/seat.hpp"
#include "sluice/window.hpp"
#include "tests/same_host/job.hpp"
#include "tests/support/support.hpp"

namespace sluice::test {
namespace {

using namespace std::chrono_literals;
using Word = std::uint64_t;
using Ranks = std::vector<sluice::Rank>;
using testing::HasSubstr;
using testing::ThrowsMessage;

#define EXPECT_OK(call) EXPECT_EQ((call).error, Errc::ok)

constexpr std::size_t words = 64;

// One process's view of a job with a window of `words` words at each rank.
struct Member {
  explicit Member(Job::Rank& rank) : process(rank), me(static_cast<sluice::Rank>(rank.number)) {}

  [[nodiscard]] std::vector<Peer> group() const {
    std::vector<Peer> peers;
    peers.reserve(process.size);
    for (std::size_t rank = 0; rank < process.size; ++rank) peers.push_back(process.peer(rank));
    return peers;
  }

  [[nodiscard]] Word own(std::size_t index) const {
    return std::atomic_ref(reinterpret_cast<Word*>(window.memory().data())[index]).load();
  }

  Word fetch(sluice::Rank rank, std::size_t index) {
    Word word = 0;
    window.get({rank, index * sizeof word}, bytes_of(word));
    EXPECT_OK(window.flush(rank));
    return word;
  }

  void store(sluice::Rank rank, std::size_t index, Word word) {
    window.put({rank, index * sizeof word}, bytes_of(word));
    EXPECT_OK(window.flush(rank));
  }

  Job::Rank& process;
  sluice::Rank me;
  Window window = Window::allocate(process.endpoint, group(), words * sizeof(Word));
};

enum class Hosting { same_host, embedded, daemons };

class Windows : public testing::TestWithParam<Hosting> {
 protected:
  Windows() {
    if (GetParam() != Hosting::daemons) return;
    for (auto& daemon : daemons_) daemon.emplace(Command{"--timeout", "60"});
  }

  void start(std::size_t size, const std::function<void(Member&)>& body) {
    job_.emplace(size);
    for (std::size_t rank = 0; rank < size; ++rank) {
      Launch launch = GetParam() == Hosting::daemons ? daemons_[rank % 2]->client() : Launch{};
      launch.environment["SLUICE_SAME_HOST"] = GetParam() == Hosting::same_host ? "on" : "off";
      launch.environment["SLUICE_TIMEOUT"] = timeout_;
      job_->start(
          [&](Job::Rank& process) {
            Member member(process);
            body(member);
          },
          {}, launch);
    }
  }

  void expect_success(const Ranks& ranks) const {
    for (const sluice::Rank rank : ranks) {
      const Outcome outcome = process(rank).wait();
      EXPECT_TRUE(outcome.ok()) << "rank " << rank << ' ' << outcome;
    }
  }

  // Every member closes the window afterwards.
  void run(std::size_t size, const std::function<void(Member&)>& body) {
    start(size, [&](Member& member) {
      body(member);
      EXPECT_OK(member.window.close());
    });
    Ranks all(size);
    std::iota(all.begin(), all.end(), 0);
    expect_success(all);
  }

  // Only silence shows that an embedded engine has died.
  void expect_a_death() { timeout_ = GetParam() == Hosting::embedded ? "3" : "60"; }

  [[nodiscard]] const Process& process(std::size_t rank) const { return (*job_)[rank]; }

  // The ranks take turns by the job's tally, and so without the window or their endpoints.
  static void step(const Member& member) { member.process.add_to_tally(1); }
  void await_steps(std::size_t count) const {
    ASSERT_TRUE(eventually([&] { return job_->tally() >= count; }));
  }

 private:
  std::array<std::optional<Daemon>, 2> daemons_;
  std::optional<Job> job_;
  std::string timeout_ = "60";
};

std::string name_of(const testing::TestParamInfo<Hosting>& instance) {
  return std::array{"same_host", "embedded", "daemons"}[instance.index];
}

INSTANTIATE_TEST_SUITE_P(Hostings, Windows,
                         testing::Values(Hosting::same_host, Hosting::embedded, Hosting::daemons), name_of);

// Returns once an exclusive locker is queued behind the shared lock that another member holds on rank 0.
void await_queued_writer(Window& window) {
  ASSERT_TRUE(eventually([&] {
    const Status status = window.lock(0, LockMode::shared, after(20ms));
    if (status.ok()) {
      EXPECT_OK(window.unlock(0));
    }
    return status.error == Errc::timed_out;
  }));
}

TEST(Seat, SurvivesItsEncodingAtTheLimits) {
  using window::Seat;
  const Seat seat{Seat::State::queued, LockMode::exclusive, Window::most_members - 1, Seat::last_ticket};
  EXPECT_EQ(Seat::of(seat.word()), seat);
  EXPECT_EQ(Seat::of(0), Seat{});
}

TEST_P(Windows, AFenceCompletesEveryMembersOperations) {
  run(5, [](Member& member) {
    Window& window = member.window;
    const Word one = 1;
    for (Word round = 1; round <= 5; ++round) {
      EXPECT_OK(window.fence());
      const Word mark = round * 100 + member.me;
      for (sluice::Rank rank = 0; rank < 5; ++rank) {
        window.put({rank, member.me * sizeof mark}, bytes_of(mark));
        window.accumulate({rank, 5 * sizeof one}, {.operand = bytes_of(one)});
      }
      EXPECT_OK(window.fence());
      for (Word rank = 0; rank < 5; ++rank) EXPECT_EQ(member.own(rank), round * 100 + rank);
      EXPECT_EQ(member.own(5), 5 * round);
    }
    for (int count = 0; count < 10000; ++count) window.accumulate({0, 48}, {.operand = bytes_of(one)});
    EXPECT_OK(window.fence());
    EXPECT_EQ(member.fetch(0, 6), 50000);
  });
}

TEST_P(Windows, AFenceTellsEveryoneWhoseOperationFailed) {
  run(3, [](Member& member) {
    const Word word = 1;
    EXPECT_OK(member.window.fence());
    if (member.me == 1) member.window.put({2, member.window.size_at(2) - 1}, bytes_of(word));
    const Status status = member.window.fence();
    EXPECT_EQ(status.error, Errc::out_of_range);
    EXPECT_EQ(status.peer, member.process.peer(2));
    EXPECT_EQ(member.own(words - 1), 0);
    EXPECT_OK(member.window.fence());
  });
}

TEST_P(Windows, StartWaitsForPostAndWaitForComplete) {
  run(3, [this](Member& member) {
    Window& window = member.window;
    for (Word round = 0; round < 3; ++round) {
      if (member.me == 0) {
        std::this_thread::sleep_for(10ms);
        EXPECT_EQ(member.own(1) + member.own(2), 2 * round) << "written before the post";
        EXPECT_OK(window.post(Ranks{1, 2}));
        EXPECT_FALSE(window.wait_until(after(5ms)));
        step(member);
        EXPECT_OK(window.wait());
        EXPECT_EQ(member.own(1) + member.own(2), 2 * (round + 1));
      } else {
        const Word mark = round + 1;
        EXPECT_OK(window.start(Ranks{0}));
        window.put({0, member.me * sizeof mark}, bytes_of(mark));
        await_steps(round + 1);
        EXPECT_OK(window.complete());
      }
    }
  });
}

// Writers raise two words one at a time, by get and put. Readers must never see them differ.
TEST_P(Windows, LocksExcludeUnderRandomUse) {
  run(4, [](Member& member) {
    Window& window = member.window;
    std::mt19937 random(member.me);
    Word writes = 0;
    for (int turn = 0; turn < 60; ++turn) {
      const sluice::Rank target = random() % 2;
      const auto choice = random() % 4;
      const LockMode mode = choice < 2 ? LockMode::exclusive : LockMode::shared;
      ASSERT_TRUE((choice == 3 ? window.lock_all() : window.lock(target, mode)).ok());
      const Word first = member.fetch(target, 0);
      if (mode == LockMode::exclusive) member.store(target, 0, first + 1);
      std::this_thread::sleep_for(50us);
      EXPECT_EQ(member.fetch(target, 1), first);
      if (mode == LockMode::exclusive) member.store(target, 1, first + 1);
      writes += mode == LockMode::exclusive ? 1 : 0;
      EXPECT_OK(choice == 3 ? window.unlock_all() : window.unlock(target));
    }
    EXPECT_OK(window.fence());
    window.accumulate({0, 16}, {.operand = bytes_of(writes)});
    EXPECT_OK(window.fence());
    EXPECT_EQ(member.fetch(0, 0) + member.fetch(1, 0), member.fetch(0, 2));
  });
}

TEST_P(Windows, ReadersShareALockButDoNotOvertakeAWriter) {
  run(3, [this](Member& member) {
    Window& window = member.window;
    if (member.me == 0) {
      EXPECT_OK(window.lock(0, LockMode::shared));
      step(member);
      await_steps(3);
    } else if (member.me == 1) {
      await_steps(2);
      EXPECT_OK(window.lock(0));
      member.store(0, 0, 7);
    } else {
      await_steps(1);
      EXPECT_OK(window.lock(0, LockMode::shared));
      EXPECT_OK(window.unlock(0));
      step(member);
      await_queued_writer(window);
      step(member);
      EXPECT_OK(window.lock(0, LockMode::shared));
      EXPECT_EQ(member.fetch(0, 0), 7);
    }
    EXPECT_OK(window.unlock(0));
  });
}

TEST_P(Windows, ADeadHoldersLockIsReleasedWithAnErrorToEachWaiter) {
  expect_a_death();
  start(4, [this](Member& member) {
    Window& window = member.window;
    const Peer holder = member.process.peer(3);
    if (member.me == 3) {
      EXPECT_OK(window.lock(0));
      step(member);
      pause();
    }
    await_steps(1);
    EXPECT_EQ(window.lock(0, LockMode::shared, after(1ms)).error, Errc::timed_out);
    step(member);
    const Status status = window.lock(0, member.me == 1 ? LockMode::shared : LockMode::exclusive);
    EXPECT_THAT(status.error, testing::AnyOf(Errc::peer_died, Errc::peer_unreachable));
    EXPECT_EQ(status.peer, holder);
    EXPECT_OK(window.lock(0));
    EXPECT_OK(window.unlock(0));
    step(member);
    await_steps(7);
    EXPECT_FALSE(window.fence().ok());
    member.process.endpoint.close();
  });
  await_steps(4);
  process(3).signal(SIGKILL);
  expect_success({0, 1, 2});
}

TEST_P(Windows, ADeadWaiterIsPassedOver) {
  expect_a_death();
  start(3, [this](Member& member) {
    Window& window = member.window;
    if (member.me == 0) {
      EXPECT_OK(window.lock(0, LockMode::shared));
      step(member);
      await_steps(3);
    } else if (member.me == 1) {
      await_steps(1);
      EXPECT_OK(window.lock(0));
    } else {
      await_queued_writer(window);
      std::this_thread::sleep_for(200ms);
      step(member);
      // One that dies before it has drawn its ticket cannot be told from a holder.
      if (!window.lock(0, LockMode::shared).ok()) {
        EXPECT_OK(window.lock(0, LockMode::shared));
      }
      EXPECT_OK(window.unlock(0));
      step(member);
      return;
    }
    EXPECT_OK(window.unlock(0));
  });
  await_steps(2);
  process(1).signal(SIGKILL);
  expect_success({2, 0});
}

// An embedded engine stops with its process, so there the target only sleeps.
TEST_P(Windows, LocksWorkWhileTheTargetIsStopped) {
  start(3, [this](Member& member) {
    member.process.barrier();
    if (member.me == 1 && GetParam() != Hosting::embedded) process(0).signal(SIGSTOP);
    if (member.me == 1) step(member);
    await_steps(member.me == 0 ? 3 : 1);
    for (int turn = 0; turn < 10 && member.me != 0; ++turn) {
      EXPECT_OK(member.window.lock(0));
      member.store(0, 0, member.fetch(0, 0) + 1);
      EXPECT_OK(member.window.unlock(0));
    }
    if (member.me != 0) step(member);
    if (member.me == 0) {
      EXPECT_EQ(member.own(0), 20);
    }
    EXPECT_OK(member.window.close());
  });
  await_steps(3);
  process(0).signal(SIGCONT);
  expect_success({0, 1, 2});
}

TEST_P(Windows, AttachedMemoryIsReachedUntilItIsDetached) {
  run(2, [](Member& member) {
    Window& window = member.window;
    const sluice::Rank other = 1 - member.me;
    std::array<Word, 4> later{};
    const std::array<Word, 2> marks{10U + member.me, 20U + member.me};
    const Key key = window.attach(later);
    EXPECT_OK(window.fence());
    member.store(other, 0, static_cast<Word>(key));
    EXPECT_OK(window.fence());
    const Place place{.rank = other, .offset = 8, .attachment = Key{member.own(0)}, .stride{8, 16}};
    window.put(place, marks);
    EXPECT_OK(window.fence());
    window.detach(key);
    EXPECT_THAT(later, testing::ElementsAre(0, 10 + other, 0, 20 + other));
    EXPECT_OK(window.fence());
    window.put(place, marks);
    EXPECT_EQ(window.flush(other).error, Errc::wrong_key);
  });
}

TEST_P(Windows, LeavesTheApplicationsMessagesCompletionsAndFailuresAlone) {
  run(2, [](Member& member) {
    Endpoint& endpoint = member.process.endpoint;
    const sluice::Rank other = 1 - member.me;
    const Peer peer = member.process.peer(other);
    Word word = 5;
    endpoint.post_receive(Context{1}, any_peer, any_tag, {});
    EXPECT_TRUE(eventually([&] { return endpoint.try_put({peer, Key{1}}, bytes_of(word)) == Errc::ok; }));

    Window second(endpoint, member.group(), bytes_of(word));
    EXPECT_OK(second.fence());
    EXPECT_OK(member.window.lock(other));
    member.store(other, 0, 1);
    EXPECT_OK(member.window.unlock(other));
    EXPECT_OK(second.close());

    std::array<Completion, 4> completions;
    EXPECT_EQ(endpoint.poll(completions), 0);
    EXPECT_EQ(endpoint.flush(peer).wait().error, Errc::wrong_key);
    member.process.barrier();
    EXPECT_OK(endpoint.send(peer, Tag{9}, {}).wait());
    ASSERT_EQ(endpoint.wait(completions), 1);
    EXPECT_EQ(completions[0].status.tag, Tag{9});
  });
}

TEST_P(Windows, OneThatIsDestroyedGivesUpItsLocksAndFailsThoseWhoWait) {
  start(3, [this](Member& member) {
    if (member.me == 2) {
      Window doomed = std::move(member.window);
      EXPECT_OK(doomed.lock(0));
      step(member);
      std::this_thread::sleep_for(20ms);
    } else {
      await_steps(1);
      EXPECT_OK(member.window.lock(0));
      EXPECT_OK(member.window.unlock(0));
      for (int again = 0; again < 2; ++again) EXPECT_EQ(member.window.fence().error, Errc::peer_closed);
      EXPECT_EQ(member.window.start(Ranks{2}).error, Errc::peer_closed);
    }
    member.process.barrier();
  });
  expect_success({0, 1, 2});
}

TEST_P(Windows, ThoseThatAreNeverClosedLeaveNoMessages) {
  run(2, [](Member& member) {
    for (int count = 0; count < 20; ++count) {
      Window brief(member.process.endpoint, member.group(), {});
      EXPECT_OK(brief.fence());
    }
    member.process.barrier();
    EXPECT_EQ(member.process.endpoint.statistics().unexpected_messages, 0);
    member.process.barrier();
  });
}

TEST_P(Windows, GroupsThatDifferAreRefused) {
  run(2, [](Member& member) {
    const std::array group{member.process.endpoint.self(), member.process.peer(1 - member.me)};
    EXPECT_THAT([&] { Window(member.process.endpoint, group, {}); },
                ThrowsMessage<Error>(HasSubstr("same order")));
  });
}

TEST(Window, NamesEachMistakeAndStaysUsable) {
  Endpoint endpoint({.rails{"udp:lo"}});
  const Endpoint absent({.rails{"udp:lo"}});
  const auto refused = [](const std::function<void()>& call, const char* complaint) {
    EXPECT_THAT(call, ThrowsMessage<Error>(HasSubstr(complaint)));
  };
  const std::array alone{endpoint.self()};
  const std::array pair{endpoint.self(), endpoint.connect(absent.address())};
  refused([&] { Window(endpoint, {}, {}); }, "lacks this endpoint");
  refused([&] { Window(endpoint, std::array{alone[0], alone[0]}, {}); }, "each member once");
  refused([&] { Window(endpoint, pair, {}, {.id = 1, .deadline = after(20ms)}); }, "with rank 1");

  Word word = 0;
  const Word mark = 3;
  Window window(endpoint, alone, bytes_of(word));
  refused([&] { window.put({}, bytes_of(mark)); }, "no epoch includes rank 0");
  refused([&] { (void)window.lock(1); }, "no rank 1");
  refused([&] { (void)window.unlock(0); }, "not held");
  refused([&] { (void)window.unlock_all(); }, "lock_all first");
  refused([&] { (void)window.complete(); }, "start first");
  refused([&] { (void)window.wait(); }, "post first");
  refused([&] { (void)window.post(Ranks{0, 0}); }, "twice");
  refused([&] { window.detach(Key{}); }, "nothing is attached");
  EXPECT_OK(window.lock(0));
  refused([&] { (void)window.lock(0); }, "held already");
  refused([&] { (void)window.fence(); }, "in an epoch");
  window.put({}, bytes_of(mark));
  EXPECT_OK(window.close());
  EXPECT_EQ(word, mark);
  refused([&] { (void)window.fence(); }, "closed");
}

TEST(HashTable, CountsEveryProcessesUpdates) {
  for (const char* same_host : {"on", "off"}) {
    const Launch launch{.environment{{"SLUICE_SAME_HOST", same_host}}};
    const Command first{built("examples/hash_table"), std::to_string(free_port()), "3"};
    Command other = first;
    other.emplace_back("127.0.0.1");
    for (const Process& process :
         std::array{Process(first, launch), Process(other, launch), Process(other, launch)}) {
      const Outcome outcome = process.wait();
      EXPECT_EQ(outcome.out, "300 keys, whose counts add up to 135450\n") << outcome;
    }
  }
}

}  // namespace
}  // namespace sluice::test
