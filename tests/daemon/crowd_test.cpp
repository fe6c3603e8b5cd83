// Many clients and several users on one daemon.
#include <gmock/gmock.h>
#include <grp.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <list>

#include "client/daemon/call.hpp"
#include "core/error.hpp"
#include "node/usage.hpp"
#include "tests/daemon/probe.hpp"
#include "tests/support/network.hpp"

namespace sluice::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr uid_t nobody = 65534;

#define SLUICE_REQUIRE_ROOT() \
  if (geteuid() != 0) SLUICE_SKIP("becoming another user needs root")

Outcome run_as(const Daemon& daemon, uid_t user, gid_t group, const std::function<void()>& body) {
  chmod(std::filesystem::path(daemon.socket()).parent_path().c_str(), 0755);
  return Process::fork([&] {
           ASSERT_TRUE(setgroups(0, nullptr) == 0 && setgid(group) == 0 && setuid(user) == 0);
           body();
         })
      .wait();
}

TEST(Users, SocketsOwnerGroupAndModeDecideWhoAttaches) {
  SLUICE_REQUIRE_ROOT();
  const Daemon daemon({"--socket-owner", "4001:4002", "--socket-mode", "0660"});
  const auto attach = [&] { expect_service(daemon); };
  EXPECT_TRUE(run_as(daemon, 4001, nobody, attach).ok());
  EXPECT_TRUE(run_as(daemon, nobody, 4002, attach).ok());
  const Outcome stranger = run_as(daemon, nobody, nobody, [&] {
    EXPECT_THAT(attach, ThrowsMessage<Error>(HasSubstr("ask for access to that socket")));
  });
  EXPECT_TRUE(stranger.ok()) << stranger;
}

TEST(Users, LimitsRefuseOneUserByNameAndLeaveOthersAlone) {
  SLUICE_REQUIRE_ROOT();
  const Daemon daemon({"--user-endpoints", "2", "--user-shared-memory", "3MiB"});
  Probe first(daemon);
  std::optional<Probe> second(daemon);
  EXPECT_THAT([&] { const Probe third(daemon); },
              ThrowsMessage<Error>(HasSubstr("user 0 has 2 endpoints, which is the limit")));
  const Memory shared = first->allocate(2 * mebibyte);
  const Memory staged = (*second)->allocate(2 * mebibyte);
  EXPECT_EQ(daemon.metric("sluice_shared_bytes"), shared.size());

  const Outcome other = run_as(daemon, nobody, nobody, [&] {
    Probe client(daemon);
    const Memory own = client->allocate(2 * mebibyte);
    EXPECT_EQ(daemon.metric("sluice_shared_bytes"), shared.size() + own.size());
  });
  EXPECT_TRUE(other.ok()) << other;
  second.reset();
  EXPECT_NO_THROW(second.emplace(daemon));
}

TEST(Users, ChannelPastTheBufferLimitFailsAndLeavingDoesNotEvadeIt) {
  SLUICE_REQUIRE_ROOT();
  Daemon daemon({"--user-buffers", "2MiB"});
  const Daemon far;
  Probe receiver(far);
  far.process().signal(SIGSTOP);
  {
    Probe hoarder(daemon);
    std::vector<ChannelId> channels(8);
    for (ChannelId& channel : channels) channel = hoarder->open(receiver->locator());
    ASSERT_TRUE(drive({&hoarder}, [&] {
      for (const ChannelId channel : channels) {
        if (hoarder.channels[channel].end == Errc::ok) hoarder.send_up_to(channel, 400'000);
      }
      return hoarder.ended != 0;
    }));
    for (const auto& [id, channel] : hoarder.channels)
      EXPECT_THAT(channel.end, testing::AnyOf(Errc::ok, Errc::limit_exceeded));
  }
  ASSERT_TRUE(settles_at(daemon, "sluice_clients", 0));
  const double owed = daemon.metric("sluice_user_buffered_bytes");
  EXPECT_GT(owed, mebibyte);
  daemon.take_over();
  EXPECT_EQ(daemon.metric("sluice_user_buffered_bytes"), owed);

  Probe again(daemon);
  const ChannelId late = again->open(receiver->locator());
  ASSERT_TRUE(drive({&again}, [&] {
    if (again.ended == 0) again.send_up_to(late, 400'000);
    return again.ended != 0;
  }));
  EXPECT_EQ(again.channels[late].end, Errc::limit_exceeded);
  EXPECT_TRUE(run_as(daemon, nobody, nobody, [&] { expect_service(daemon); }).ok());

  far.process().signal(SIGCONT);
  EXPECT_TRUE(eventually([&] {
    while (receiver->poll() != 0) {
    }
    return daemon.metric("sluice_user_buffered_bytes") == 0;
  }));
  expect_service(daemon);
}

TEST(Users, QuestionsThatNobodyAnswersAreLimitedForEach) {
  SLUICE_REQUIRE_ROOT();
  constexpr std::size_t limit = node::UserUsage::most_questions;
  Daemon daemon({"--timeout", "60"});
  const Daemon far;
  Probe target(far);
  far.process().signal(SIGSTOP);
  Probe caller(daemon);
  // Other engines of that node, which would all answer that they are not there.
  Locator absent = target->locator();
  for (std::size_t count = 1; count <= limit + 10; ++count) {
    absent.incarnation = Incarnation{count};
    caller->open(absent);
  }
  ASSERT_TRUE(drive({&caller}, [&] { return caller.ended >= 10; }));
  caller->lookup(absent.net(), "name", "", patience, Cookie{1});
  ASSERT_TRUE(drive({&caller}, [&] { return !caller.answers.empty(); }));
  EXPECT_EQ(caller.answers[Cookie{1}].error, Errc::limit_exceeded);
  EXPECT_EQ(daemon.metric("sluice_user_refusals_total"), 11);
  EXPECT_TRUE(run_as(daemon, nobody, nobody, [&] { expect_service(daemon); }).ok());
  daemon.take_over();
  const ChannelId late = caller->open(target->locator());
  ASSERT_TRUE(drive({&caller}, [&] { return caller.ended == 11; }));
  EXPECT_EQ(caller.channels[late].end, Errc::limit_exceeded);

  far.process().signal(SIGCONT);
  ASSERT_TRUE(drive({&caller}, [&] { return caller.ended == limit + 11; }));
  connect(caller, target);
}

TEST(Users, CrowdOfSilentCallersPushesOutOnlyItsOwn) {
  SLUICE_REQUIRE_ROOT();
  const Daemon daemon;
  client::DaemonCall slow(daemon.socket());
  const Outcome crowd = run_as(daemon, nobody, nobody, [&] {
    std::vector<ipc::UnixSocket> silent(500);
    for (ipc::UnixSocket& caller : silent)
      caller = ipc::UnixSocket::connect(ipc::SocketName::path(daemon.socket()));
    expect_service(daemon);
    EXPECT_FALSE(silent.front().clear_doorbell());
  });
  EXPECT_TRUE(crowd.ok()) << crowd;
  EXPECT_THAT(slow.ask({}).text, HasSubstr("version"));
}

TEST(Users, DaemonKeepsNoPartOfRootOnAUdpRail) {
  SLUICE_REQUIRE_ROOT();
  const Daemon daemon({"--user", std::to_string(nobody)});
  for (const auto& task : std::filesystem::directory_iterator(proc_path(daemon, "task"))) {
    const std::string status = read_file(task.path() / "status");
    EXPECT_THAT(status, HasSubstr("Uid:\t65534\t65534\t65534\t65534\n"));
    EXPECT_THAT(status, HasSubstr("Gid:\t65534\t65534\t65534\t65534\n"));
    EXPECT_THAT(status, HasSubstr("CapPrm:\t0000000000000000\n"));
  }
  expect_service(daemon);
  EXPECT_TRUE(daemon.process().stop().ok()) << daemon.process().wait();
}

TEST(Users, TwoTalk) {
  SLUICE_REQUIRE_ROOT();
  const Daemon daemon;
  ASSERT_EQ(chmod(std::filesystem::path(daemon.socket()).parent_path().c_str(), 0755), 0);
  Probe receiver(daemon);
  const Locator target = receiver->locator();
  const Process other = Process::fork([&] {
    ASSERT_EQ(setuid(nobody), 0);
    Probe sender(daemon);
    const ChannelId out = sender->open(target);
    ASSERT_TRUE(drive({&sender}, [&] { return sender.send_up_to(out, mebibyte); }));
    EXPECT_NE(client::query_status(daemon.socket()).find(R"("uid":65534)"), std::string::npos);
  });
  EXPECT_TRUE(drive({&receiver}, [&] { return receiver.ended == 1; }));
  EXPECT_EQ(receiver.received, mebibyte);
  EXPECT_TRUE(other.wait().ok()) << other.wait();
}

TEST(Crowd, ShortLivedClientsLeaveMemoryFlat) {
  const Launch no_quarantine{
      .environment{{"ASAN_OPTIONS", "quarantine_size_mb=0:thread_local_quarantine_size_kb=0"}}};
  const Daemon daemon({}, no_quarantine);
  Probe server(daemon);
  const auto visits = [&](std::size_t count) {
    while (count-- > 0) {
      {
        Probe visitor(daemon);
        connect(visitor, server);
        visitor->publish("visitor", "", {});
      }
      ASSERT_TRUE(drive({&server}, [&] { return server.ended == server.callers.size(); }));
    }
  };
  visits(200);
  const auto growth = [&] {
    const long before = anonymous_kib(daemon);
    visits(2000);
    return anonymous_kib(daemon) - before;
  };
  // A leak grows every time. The allocator's caches, in the threads that close descriptors, fill once.
  constexpr long flat = 128;
  if (growth() >= flat) {
    EXPECT_LT(growth(), flat);
  }
}

TEST(Crowd, SixtyFourRanksStartAnAllToAllAtOnce) {
  constexpr std::size_t ranks = 64;
  constexpr std::uint64_t each = 20'000;
  struct Launcher {
    std::array<Locator, ranks> locators;
    std::atomic<std::size_t> arrived;
  };
  auto* const launcher = static_cast<Launcher*>(
      mmap(nullptr, sizeof(Launcher), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const auto barrier = [&](std::size_t round) {
    ++launcher->arrived;
    return eventually([&] { return launcher->arrived >= round * ranks; });
  };
  const std::array<Daemon, 2> daemons{Daemon(), Daemon()};
  std::list<Process> children;
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    children.push_back(Process::fork([&] {
      Probe probe(daemons[rank % 2]);
      launcher->locators[rank] = probe->locator();
      ASSERT_TRUE(barrier(1));
      std::vector<ChannelId> peers;
      peers.reserve(ranks);
      for (const Locator& peer : launcher->locators) peers.push_back(probe->open(peer));
      ASSERT_TRUE(drive({&probe}, [&] {
        std::erase_if(peers, [&](ChannelId peer) { return probe.send_up_to(peer, each); });
        return peers.empty() && probe.received == ranks * each;
      }));
      probe->poll();
      ASSERT_TRUE(barrier(2));
    }));
  }
  for (const Process& child : children) EXPECT_TRUE(child.wait().ok()) << child.wait();
  for (const Daemon& daemon : daemons) expect_nothing_held(daemon);
  munmap(launcher, sizeof(Launcher));
}

TEST(Crowd, AThousandClientsAreServedAtOnce) {
  const Process roomy = Process::fork([] {
    rlimit limit{};
    ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = limit.rlim_max;
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
    const Daemon daemon;
    const auto descriptors = count_descriptors(daemon);
    {
      std::list<Probe> clients;
      while (clients.size() < 1000) clients.emplace_back(daemon);
      for (Probe& client : clients) connect(client, clients.front());
      EXPECT_EQ(daemon.metric("sluice_clients"), 1000);
      const std::string status = client::query_status(daemon.socket());
      EXPECT_GT(status.size(), ipc::max_reply_text);
      EXPECT_EQ(std::ranges::count(status, '{'), std::ranges::count(status, '}'));
    }
    expect_nothing_held(daemon);
    EXPECT_TRUE(eventually([&] { return count_descriptors(daemon) <= descriptors; }));
  });
  EXPECT_TRUE(roomy.wait().ok()) << roomy.wait();
}

TEST(Crowd, ThreeHundredClientsFitInAThousandDescriptorsAndTheRestAreToldWhy) {
  const Process limited = Process::fork([] {
    const rlimit limit{1024, 1024};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
    const Daemon daemon;
    std::list<Probe> clients;
    try {
      while (true) clients.emplace_back(daemon);
    } catch (const Error& refusal) {
      EXPECT_NE(std::string_view(refusal.what()).find("raise its `ulimit -n`"), std::string::npos)
          << refusal.what();
    }
    EXPECT_GE(clients.size(), 300);
    EXPECT_EQ(daemon.metric("sluice_clients"), clients.size());
    for (Probe& client : clients) connect(client, clients.front());
  });
  EXPECT_TRUE(limited.wait().ok()) << limited.wait();
}

}  // namespace
}  // namespace sluice::test
