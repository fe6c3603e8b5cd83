#include <gmock/gmock.h>

#include <filesystem>

#include "tests/support/support.hpp"

namespace sluice::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

Outcome check_layers(const std::string& file, const std::string& header) {
  const TempDir tree;
  write_file(tree / file, "#include " + header + "\n");
  return run({source("scripts/check-layers"), tree.path()});
}

TEST(CheckLayers, AllowsWhatTheTableAllows) {
  for (const auto& [file, header] : {std::pair{"client/daemon/a.cpp", "\"ipc/ring.hpp\""},
                                     {"dataplane/rx/a.hpp", "\"hw/driver.hpp\""},
                                     {"provider/a.cpp", "<sluice/endpoint.hpp>"},
                                     {"provider/a.cpp", "<rdma/fabric.h>"},
                                     {"tools/sluiced/a.cpp", "\"mgmt/daemon.hpp\""}}) {
    const Outcome outcome = check_layers(file, header);
    EXPECT_TRUE(outcome.ok()) << outcome;
  }
}

TEST(CheckLayers, NamesEachIncludeThatItDoesNot) {
  for (const auto& [file, header] : {std::pair{"core/a.cpp", "\"ipc/ring.hpp\""},
                                     {"core/a.cpp", "<ipc/ring.hpp>"},
                                     {"core/a.cpp", "\"core/../ipc/ring.hpp\""},
                                     {"dataplane/rx/a.hpp", "\"hw/rails.hpp\""},
                                     {"dataplane/rx/a.hpp", "\"dataplane/tx/pacer.hpp\""},
                                     {"dataplane/wire/a.hpp", "\"dataplane/engine.hpp\""},
                                     {"provider/a.cpp", "\"core/fd.hpp\""},
                                     {"tools/sluice/perf/a.cpp", "\"core/fd.hpp\""},
                                     {"unlisted/a.cpp", "<vector>"}}) {
    const Outcome outcome = check_layers(file, header);
    EXPECT_EQ(outcome.exit_code, 1) << file << " includes " << header;
    EXPECT_THAT(outcome.out, HasSubstr(std::string(file) + ":1:"));
  }
}

TEST(TwoHostsScript, RunsOnBothHostsPassesOnTheExitCodeAndCleansUp) {
  SLUICE_REQUIRE_NAMESPACES();
  const char* script =
      "ip netns identify >&2; hostname; $ON_B hostname; $ON_B cat /sys/class/net/wire/mtu;"
      "ping -c 1 b >/dev/null && exit 7";
  const Outcome outcome = run({source("scripts/two-hosts"), "--mtu", "9000", "sh", "-c", script});
  EXPECT_EQ(outcome.exit_code, 7) << outcome;
  EXPECT_EQ(outcome.out, "a\nb\n9000\n");
  ASSERT_THAT(outcome.err, HasSubstr("two-hosts"));
  EXPECT_THAT(run({"ip", "netns"}).out, Not(HasSubstr(outcome.err.substr(0, outcome.err.rfind('-')))));
}

TEST(TwoHostsScript, LosesFramesWhenAsked) {
  SLUICE_REQUIRE_NAMESPACES();
  const Outcome outcome =
      run({source("scripts/two-hosts"), "--loss", "100", "ping", "-c", "1", "-W", "0.2", "b"});
  EXPECT_THAT(outcome.out, HasSubstr("100% packet loss")) << outcome;
}

const Command run_on_udp{source("scripts/run"), "--no-build", "--udp"};

TEST(RunScript, CarriesVerifiedTrafficOverLoopback) {
  const Outcome outcome = run(run_on_udp, {.environment{{"SLUICE_BUILD", built("")}}});
  EXPECT_TRUE(outcome.ok()) << outcome;
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("bandwidth over udp"), HasSubstr("sluice_rx_frames_total")));
}

TEST(RunScript, FailsWhenTheCountersDoNotBearOutTheResults) {
  const TempDir build;
  write_file(
      build / "bin/sluice",
      "#!/bin/sh\n"
      "case $* in *--test*) echo 'rate over udp, 8 bytes (9 messages verified, 0 errors)'; exit; esac\n"
      "exec '" +
          built("bin/sluice") + "' \"$@\"\n");
  std::filesystem::permissions(build / "bin/sluice", std::filesystem::perms::owner_all);
  std::filesystem::create_symlink(built("bin/sluiced"), build / "bin/sluiced");
  const Outcome outcome = run(run_on_udp, {.environment{{"SLUICE_BUILD", build.path()}}});
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_THAT(outcome.err, HasSubstr("did not cross the link"));
}

TEST(RunScript, StopsEverythingWhenInterrupted) {
  const Process script(run_on_udp, {.environment{{"SLUICE_BUILD", built("")}}});
  ASSERT_TRUE(script.wait_for_output("daemon b is up"));
  EXPECT_EQ(script.stop().exit_code, 128 + SIGTERM);
  EXPECT_TRUE(eventually([&] {
    return run({"pgrep", "--pgroup", std::to_string(script.pid())}).out ==
           std::to_string(script.pid()) + "\n";
  }));
}

}  // namespace
}  // namespace sluice::test
