// `sluice` itself, `sluice status`, the library as a file, and the examples.
#include <gmock/gmock.h>

#include <algorithm>
#include <cstring>
#include <sstream>

#include "tests/support/support.hpp"

namespace sluice::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

std::ptrdiff_t lines_in(const std::string& text) { return std::count(text.begin(), text.end(), '\n'); }

TEST(Command, PointsToItsHelpWhenMisused) {
  const std::string sluice = built("bin/sluice");
  for (const Command& command : {Command{sluice}, Command{sluice, "stats"}}) {
    const Outcome outcome = run(command);
    EXPECT_EQ(outcome.exit_code, 2);
    EXPECT_THAT(outcome.err, HasSubstr("sluice --help"));
    EXPECT_EQ(lines_in(outcome.err), 1);
  }
  EXPECT_THAT(run({sluice, "--help"}).out, AllOf(HasSubstr("perf"), HasSubstr("status")));
}

TEST(Command, FailsWhenItsOutputIsLost) {
  const Daemon daemon;
  const Outcome outcome = run({"sh", "-c", "$0 status >/dev/full", built("bin/sluice")}, daemon.client());
  EXPECT_EQ(outcome.exit_code, 1) << outcome;
}

std::string exported_symbols() {
  return run({"nm", "--dynamic", "--defined-only", "--demangle", "--just-symbols", built("lib/libsluice.so")})
      .out;
}

TEST(Library, ExportsOnlyThePublicApi) {
  const std::string symbols = exported_symbols();
  ASSERT_THAT(symbols, HasSubstr("sluice::Endpoint::send("));
  std::istringstream lines(symbols);
  for (std::string line; std::getline(lines, line);) {
    EXPECT_THAT(line, ContainsRegex("^sluice_[a-z_]+$|^([a-z ]+ for "
                                    ")?sluice::(Address|Endpoint|Error|Region|Request|Window|describe|"
                                    "check_memory|copy_memory)"));
  }
}

TEST(Library, HasACFunctionForEachMemberOfEndpointAndWindow) {
  const std::string symbols = exported_symbols();
  const std::map<std::string, std::string> renamed{{"sluice_address", "sluice_own_address"},
                                                   {"sluice_statistics", "sluice_get_statistics"},
                                                   {"sluice_window_members", "sluice_window_rank"},
                                                   {"sluice_window_wait_until", "sluice_window_wait"},
                                                   {"sluice_window_state", "sluice_window_open"}};
  int members = 0;
  std::istringstream lines(symbols);
  for (std::string line; std::getline(lines, line);) {
    for (const auto& [scope, prefix] :
         {std::pair{"sluice::Endpoint::", "sluice_"}, {"sluice::Window::", "sluice_window_"}}) {
      if (!line.starts_with(scope) || line.find('(') == std::string::npos) continue;
      const std::string member = line.substr(0, line.find_first_of("([")).substr(std::strlen(scope));
      if (member.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") != std::string::npos) continue;
      const std::string name = prefix + member;
      EXPECT_NE(symbols.find((renamed.contains(name) ? renamed.at(name) : name) + '\n'), std::string::npos)
          << line;
      ++members;
    }
  }
  EXPECT_GT(members, 50);
}

TEST(Library, AndTheProgramsLoadWhereDpdkIsAbsent) {
  for (const char* file : {"lib/libsluice.so", "bin/sluice", "bin/sluiced"}) {
    EXPECT_THAT(run({"ldd", built(file)}).out,
                AllOf(HasSubstr("libc.so"), Not(ContainsRegex("librte_|libxdp|libbpf|libsluice-dpdk"))));
  }
}

TEST(StatusCommand, ShowsRailsAndClientsAsTextOrJson) {
  const Daemon daemon;
  const Process client({built("bin/sluice"), "perf", "--listen"}, daemon.client());
  ASSERT_TRUE(client.wait_for_output("listening"));
  const std::string pid = std::to_string(client.pid());

  const Outcome text = run({built("bin/sluice"), "status"}, daemon.client());
  EXPECT_TRUE(text.ok()) << text;
  EXPECT_THAT(text.out, AllOf(ContainsRegex("name +udp:lo\n"), ContainsRegex("pid +" + pid + "\n")));

  const Outcome json = run({built("bin/sluice"), "status", "--json", "--socket", daemon.socket()});
  EXPECT_TRUE(json.ok()) << json;
  EXPECT_THAT(json.out,
              AllOf(StartsWith("{"), HasSubstr("\"name\":\"udp:lo\""), HasSubstr("\"pid\":" + pid)));
  EXPECT_EQ(lines_in(json.out), 1);
}

TEST(StatusCommand, NamesTheSocketWhereNoDaemonIs) {
  const TempDir directory;
  const Outcome outcome = run({built("bin/sluice"), "status", "--socket", directory / "absent"});
  EXPECT_GT(outcome.exit_code, 0);
  EXPECT_THAT(outcome.err, HasSubstr(directory / "absent"));
  EXPECT_EQ(lines_in(outcome.err), 1);
}

// The parameter is SLUICE_SAME_HOST.
class Examples : public testing::TestWithParam<std::string> {
 protected:
  void play() const {
    const Outcome outcome = run({built("examples/ping_pong"), port_, "127.0.0.1"}, launch_);
    EXPECT_TRUE(outcome.ok()) << outcome;
    EXPECT_EQ(outcome.out, "1000 round trips\n");
  }

  std::string port_ = std::to_string(free_port());
  Launch launch_{.environment{{"SLUICE_SAME_HOST", GetParam()}}};
};

INSTANTIATE_TEST_SUITE_P(SameHost, Examples, testing::Values("on", "off"));

TEST_P(Examples, PingPongPlaysToTheEnd) {
  const Process server({built("examples/ping_pong"), port_}, launch_);
  play();
  const Outcome outcome = server.wait();
  EXPECT_TRUE(outcome.ok()) << outcome;
}

TEST_P(Examples, TheEchoServerSeesEachClientLeave) {
  const Process server({built("examples/echo_server"), port_}, launch_);
  std::string expected = "ready\n";
  for (int client = 0; client < 3; ++client) {
    play();
    expected += "a client left after 1000 messages: the peer closed\n";
    ASSERT_TRUE(server.wait_for_output(expected)) << server.out() << server.err();
  }
  EXPECT_TRUE(server.stop().ok());
}

}  // namespace
}  // namespace sluice::test
