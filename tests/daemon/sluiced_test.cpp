// The program: its settings, its socket, its threads, and how it starts and ends.
#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>

#include "client/daemon/call.hpp"
#include "core/error.hpp"
#include "core/hog_watch.hpp"
#include "ipc/segment.hpp"
#include "node/core_sharing.hpp"
#include "tests/daemon/probe.hpp"
#include "tests/support/network.hpp"

namespace sluice::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

std::size_t occurrences(std::string_view text, std::string_view part) {
  std::size_t count = 0;
  for (auto at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

// Whatever `arguments` leave unsaid is harmless, should the daemon start after all.
void expect_refusal(const Command& arguments, const std::string& cause) {
  const TempDir directory;
  Command command{built("bin/sluiced")};
  command.insert(command.end(), arguments.begin(), arguments.end());
  for (const auto& [flag, value] : std::map<std::string, std::string>{{"--rail", "udp:lo"},
                                                                      {"--port", std::to_string(free_port())},
                                                                      {"--socket", directory / "socket"},
                                                                      {"--metrics", "off"}}) {
    if (std::find(command.begin(), command.end(), flag) == command.end())
      command.insert(command.begin() + 1, {flag, value});
  }
  const Outcome outcome = run(command);
  EXPECT_EQ(outcome.exit_code, 1) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr(cause));
  EXPECT_EQ(occurrences(outcome.out + outcome.err, "\n"), 1) << outcome;
  EXPECT_FALSE(std::filesystem::exists(directory / "socket"));
}

TEST(Settings, WrongFlagGetsOneLineWithTheCause) {
  expect_refusal({"--colour"}, "--colour; see sluiced --help");
  expect_refusal({"--port"}, "--port");
  expect_refusal({"--port", "70000"}, "--port: '70000' is not a port");
  expect_refusal({"--port", "1\n2"}, "is not a port");
  expect_refusal({"--rail", "pigeon:lo"}, "pigeon");
  expect_refusal({"--rail", "udp:nowhere0"}, "nowhere0");
  expect_refusal({"--cores", "two"}, "--cores: 'two' is not a list of cores");
  expect_refusal({"--cores", "8000"}, "may not run on core 8000");
  expect_refusal({"--metrics", "9733"}, "--metrics: '9733' is not ADDRESS:PORT");
  expect_refusal({"--timeout", "-1"}, "is not a timeout");
  expect_refusal({"--socket", std::string(200, 'x')}, "cannot name a socket");
  expect_refusal({"--socket", "/proc/nowhere/socket"}, "choose a place that you can write");
  expect_refusal({"--socket-mode", "rw"}, "--socket-mode: 'rw' is not a mode");
  expect_refusal({"--socket-mode", "4755"}, "is not a mode");
  expect_refusal({"--socket-owner", ":no such"}, "there is no group 'no such'");
  expect_refusal({"--user", "no such"}, "there is no user 'no such'");
  expect_refusal({"--user-endpoints", "-1"}, "is not a number of endpoints");
  expect_refusal({"--user-buffers", "12 parsecs"}, "is not a size");
  expect_refusal({"--user-shared-memory", "99999999999TiB"}, "is not a size");
  expect_refusal({"--config", "/nowhere.toml"}, "cannot read /nowhere.toml");
}

TEST(Settings, WhatAnotherDaemonHoldsIsRefusedAndLeftAlone) {
  const Daemon daemon;
  expect_refusal({"--socket", daemon.socket()}, "a daemon already listens");
  expect_refusal({"--port", std::to_string(daemon.port())}, std::to_string(daemon.port()));
  expect_refusal({"--metrics", fmt::format("127.0.0.1:{}", daemon.metrics_port())}, "cannot serve metrics");
  expect_service(daemon);
}

TEST(Settings, FileInTheSocketsPlaceIsKept) {
  const TempDir directory;
  write_file(directory / "notes", "mine");
  expect_refusal({"--socket", directory / "notes"}, "is not a socket");
  EXPECT_EQ(read_file(directory / "notes"), "mine");
}

TEST(Settings, MistakeInTheFileIsNamedWithItsLine) {
  const TempDir directory;
  for (const auto& [text, cause] :
       std::map<std::string, std::string>{{"\n\nprot = 1", ":3: prot: unknown key"},
                                          {"Port = 1", ":1: Port: unknown key"},
                                          {"port = \"1\"", ":1: port: expected a number"},
                                          {"\nrails = [\"pigeon:lo\"]", ":2: rails: "},
                                          {"socket_mode = 660", ":1: socket_mode: expected a string"},
                                          {"port = 0", ":1: port: '0' is not a port"},
                                          {"rails = \"udp:lo\"", ":1: rails: expected a list"},
                                          {"rails = [\n1]", ":2: rails: expected a string"},
                                          {"rails = [\"udp:lo\",\n\"udp\"]", ":2: rails: "},
                                          {"\nsocket = /run/x", ":2: "},
                                          {std::string("\xff\xfep\0", 4), "UTF-8"}}) {
    write_file(directory / "sluiced.toml", text);
    expect_refusal({"--config", directory / "sluiced.toml"}, cause);
    write_file(directory / "windows.toml", "\xef\xbb\xbf" + absl::StrReplaceAll(text, {{"\n", "\r\n"}}));
    if (cause != "UTF-8") expect_refusal({"--check", "--config", directory / "windows.toml"}, cause);
  }
}

TEST(Settings, FileSavedOnWindowsIsReadAndFlagsOverrideIt) {
  const TempDir directory;
  const std::uint16_t port = free_port();
  write_file(
      directory / "sluiced.toml",
      fmt::format(
          "\xef\xbb\xbfrails = [\"udp:lo\"]\r\n\r\nsocket = \"{}\"\r\nmetrics = \"OFF\"\r\nport = 1\r\n",
          directory / "socket"));
  const Process daemon(
      {built("bin/sluiced"), "--config", directory / "sluiced.toml", "--port", std::to_string(port)});
  ASSERT_TRUE(daemon.wait_for_output("ready")) << daemon.err();
  const std::string status = client::query_status(directory / "socket");
  EXPECT_THAT(status, HasSubstr(R"("metrics":null)"));
  EXPECT_THAT(status, HasSubstr(fmt::format(R"("address":"127.0.0.1:{}")", port)));
}

TEST(Settings, CheckReadsTheSitesFileAndTouchesNothing) {
  const Daemon running;
  const TempDir directory;
  write_file(directory / "site.toml", fmt::format("rails = [\"udp:lo\"]\nport = {}\nsocket = \"{}\"\n",
                                                  running.port(), directory / "socket"));
  const Outcome outcome =
      run({built("bin/sluiced"), "--check"}, {.environment{{"SLUICE_CONFIG", directory / "site.toml"}}});
  EXPECT_TRUE(outcome.ok()) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("site.toml: the settings are valid"));
  EXPECT_FALSE(std::filesystem::exists(directory / "socket"));
}

TEST(Settings, RailThatIsChosenIsLogged) {
  SLUICE_REQUIRE_NAMESPACES();
  const TwoHosts hosts;
  const TempDir directory;
  const Process daemon({built("bin/sluiced"), "--socket", directory / "socket"}, {.host = &hosts.a});
  EXPECT_TRUE(daemon.wait_for_output("no rail was named, so chose udp:wire")) << daemon.err();
}

TEST(Settings, ShippedFileIsAccepted) {
  expect_service(Daemon({"--config", source("packaging/sluiced.toml")}));
}

TEST(Life, SigtermEndsCleanlyAndRemovesTheSocket) {
  const Daemon daemon({"--user", std::to_string(geteuid())});
  const Probe client(daemon);
  const Outcome outcome = daemon.process().stop(SIGTERM);
  EXPECT_TRUE(outcome.ok()) << outcome;
  EXPECT_FALSE(std::filesystem::exists(daemon.socket()));
}

TEST(Life, SigtermFirstDeliversWhatClientsHadSent) {
  const Daemon near;
  const Daemon far;
  Probe sender(near);
  Probe receiver(far);
  const ChannelId out = connect(sender, receiver).first;
  ASSERT_TRUE(sender.send_up_to(out, 200'000));
  near.process().signal(SIGTERM);
  ASSERT_TRUE(drive({&receiver}, [&] { return receiver.ended == 1; }));
  EXPECT_EQ(receiver.received, 200'000);
}

TEST(Life, StartAfterSigkillNeedsNoCleaningUp) {
  const Daemon killed;
  const Probe orphan(killed);
  killed.process().stop(SIGKILL);
  EXPECT_FALSE(client::daemon_answers(killed.socket()));
  EXPECT_THAT([&] { const Probe late(killed); }, ThrowsMessage<Error>(HasSubstr("start sluiced")));
  expect_service(Daemon({"--socket", killed.socket(), "--port", std::to_string(killed.port())}));
}

void forbid_hugepages() {
  std::array<sock_filter, 6> program{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[3])),
      BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, MAP_HUGETLB, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOMEM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog filter{program.size(), program.data()};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
}

TEST(Life, RunsWithoutHugepagesOrLockedMemoryAndSaysSoOnce) {
  const Process confined = Process::fork([] {
    forbid_hugepages();
    const rlimit none{};
    ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &none), 0);
    const Daemon daemon;
    expect_service(daemon);
    EXPECT_THAT(client::query_status(daemon.socket()), HasSubstr(R"("hugepages":false)"));
    EXPECT_EQ(occurrences(daemon.process().err(), "ordinary pages"), 1) << daemon.process().err();
  });
  EXPECT_TRUE(confined.wait().ok()) << confined.wait();
}

TEST(Threads, OnlyThePollingThreadRunsOnThePollingCore) {
  cpu_set_t cores{};
  ASSERT_EQ(sched_getaffinity(0, sizeof cores, &cores), 0);
  const bool core_to_spare = CPU_COUNT(&cores) > 1;
  const int core = sched_getcpu();
  const Daemon daemon({"--cores", std::to_string(core)});
  expect_service(daemon);

  int polling_threads = 0;
  for (const auto& task :
       std::filesystem::directory_iterator(fmt::format("/proc/{}/task", daemon.process().pid()))) {
    ASSERT_EQ(sched_getaffinity(std::stoi(task.path().filename()), sizeof cores, &cores), 0);
    const bool polls = read_file(task.path() / "comm") == "sluiced-poll\n";
    polling_threads += polls ? 1 : 0;
    EXPECT_EQ(CPU_COUNT(&cores), 1);
    EXPECT_EQ(CPU_ISSET(core, &cores) != 0, polls || !core_to_spare);
  }
  EXPECT_EQ(polling_threads, 1);
  EXPECT_THAT(client::query_status(daemon.socket()), HasSubstr(R"("spinning":true)"));
}

TEST(Threads, IdleDaemonSleepsUntilAClientRings) {
  const Daemon daemon;
  Probe sender(daemon);
  Probe receiver(daemon);
  const ChannelId out = connect(sender, receiver).first;
  for (int round = 0; round < 3; ++round) {
    const double sleeps = daemon.metric("sluice_sleeps_total");
    ASSERT_TRUE(sender.send(out, 1));
    ASSERT_TRUE(drive({&sender, &receiver}, [&] { return receiver.received == sender.channels[out].sent; }));
    ASSERT_TRUE(eventually([&] { return daemon.metric("sluice_sleeps_total") > sleeps; }));
  }
}

TEST(Threads, SharedCoreIsKeptForAnAnswerOnlyWhileAnswersComeSoon) {
  node::Vigil vigil;
  Instant now = Clock::now();
  const auto vigils_in = [&](int rounds, bool answered) {
    int kept = 0;
    while (rounds-- > 0) {
      vigil.clients_spoke(now);
      kept += vigil.holds(now) ? 1 : 0;
      if (answered) vigil.clients_were_answered();
      now += std::chrono::milliseconds(1);
      EXPECT_FALSE(vigil.holds(now));
    }
    return kept;
  };
  EXPECT_EQ(vigils_in(1000, true), 1000);
  EXPECT_LT(vigils_in(1000, false), 20);
  EXPECT_GT(vigils_in(1000, true), 700);
}

TEST(Threads, CoreCountsAsHoggedOnlyWhileLongTurnsRecur) {
  HogWatch watch;
  Instant now = Clock::now();
  const auto hogged_after = [&](int yields, Duration each) {
    for (; yields > 0; --yields, now += each) watch.yielded(now, now + each);
    return watch.hogged(now);
  };
  EXPECT_FALSE(hogged_after(1, std::chrono::milliseconds(50)));
  EXPECT_FALSE(hogged_after(100, std::chrono::microseconds(5)));
  EXPECT_TRUE(hogged_after(3, std::chrono::milliseconds(3)));
  now += std::chrono::seconds(1);
  EXPECT_FALSE(hogged_after(1, std::chrono::microseconds(5)));
}

TEST(Watching, MetricsAndStatusFollowClientsAndFrames) {
  const Daemon near;
  const Daemon far;
  for (const char* name :
       {"sluice_rx_frames_total", "sluice_tx_frames_total", "sluice_retransmitted_frames_total",
        "sluice_clients", "sluice_fragments_in_use"}) {
    EXPECT_EQ(near.metric(name), 0) << name;
  }
  {
    Probe sender(near);
    Probe receiver(far);
    connect(sender, receiver);
    EXPECT_EQ(near.metric("sluice_clients"), 1);
    EXPECT_GT(near.metric("sluice_tx_frames_total"), 0);
    EXPECT_GT(far.metric("sluice_rx_frames_total"), 0);
    EXPECT_THAT(client::query_status(near.socket()),
                HasSubstr(fmt::format(R"("clients":[{{"pid":{},)", getpid())));
  }
  EXPECT_TRUE(settles_at(near, "sluice_clients", 0));
}

TEST(Socket, WrongRequestIsRefusedWithItsReason) {
  using enum ipc::Request::Kind;
  const Daemon daemon;
  const auto refusal = [&](const ipc::Request& request, int memory) -> std::string {
    try {
      client::DaemonCall(daemon.socket()).ask(request, std::span(&memory, memory < 0 ? 0 : 1));
      return "";
    } catch (const Error& error) {
      return error.what();
    }
  };
  const Fd unsealed(memfd_create("unsealed", 0));
  ASSERT_EQ(ftruncate(unsealed.get(), ipc::client_segment::size), 0);
  const ipc::Segment small = ipc::Segment::create("small", 4096);

  EXPECT_THAT(refusal({.version = 0}, -1), HasSubstr("of the client protocol, not 0"));
  EXPECT_THAT(refusal({.kind = attach}, -1), HasSubstr("not a memfd"));
  EXPECT_THAT(refusal({.kind = attach}, unsealed.get()), HasSubstr("sealed size"));
  EXPECT_THAT(refusal({.kind = attach}, small.descriptor()), HasSubstr("has 4096 bytes"));
  EXPECT_THAT(refusal({.kind = share, .size = 4096}, small.descriptor()), HasSubstr("out of turn"));
  EXPECT_EQ(daemon.metric("sluice_attaches_total"), 0);
}

TEST(Socket, SilentCallersKeepNobodyOut) {
  const Daemon daemon;
  std::vector<ipc::UnixSocket> silent(500);
  for (ipc::UnixSocket& caller : silent)
    caller = ipc::UnixSocket::connect(ipc::SocketName::path(daemon.socket()));
  expect_service(daemon);
  EXPECT_FALSE(silent.front().clear_doorbell());
  EXPECT_THAT(daemon.process().err(), Not(HasSubstr("warn")));
}

}  // namespace
}  // namespace sluice::test
