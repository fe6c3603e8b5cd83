// Other tests pass or fail by these fixtures, so they are tested too.
#include "tests/support/support.hpp"

#include <gmock/gmock.h>
#include <unistd.h>

#include <iostream>

namespace sluice::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

bool alive(const std::string& pid) {
  const Outcome state = run({"cat", "/proc/" + pid + "/stat"});
  return state.ok() && state.out.find(") Z ") == std::string::npos;
}

TEST(Process, ReportsOutputAndExitCode) {
  const Outcome outcome =
      run({"sh", "-c", "echo $WORD; echo oops >&2; exit 3"}, {.environment{{"WORD", "hi"}}});
  EXPECT_EQ(outcome.exit_code, 3);
  EXPECT_EQ(outcome.out, "hi\n");
  EXPECT_EQ(outcome.err, "oops\n");
}

TEST(Process, IsKilledAtItsLimit) {
  const Outcome outcome = run({"sleep", "600"}, {}, 20ms);
  EXPECT_TRUE(outcome.timed_out);
  EXPECT_EQ(outcome.signal, SIGKILL);
}

TEST(Process, AForkFailsWhenItsBodyDoes) {
  EXPECT_TRUE(Process::fork([] {}).wait().ok());
  EXPECT_EQ(Process::fork([] { ADD_FAILURE(); }).wait().exit_code, 1);
  EXPECT_EQ(Process::fork([] { throw std::runtime_error("thrown"); }).wait().err, "thrown\n");
}

TEST(Process, DiesWithItsParent) {
  const Process parent = Process::fork([] {
    const Process child({"sleep", "600"});
    std::cout << child.pid() << ';' << std::flush;
    pause();
  });
  ASSERT_TRUE(parent.wait_for_output(";"));
  const std::string child = std::to_string(std::stoi(parent.out()));
  ASSERT_TRUE(alive(child));
  parent.stop(SIGKILL);
  EXPECT_TRUE(eventually([&] { return !alive(child); }));
}

TEST(Metrics, AreSummedOverLabelsButNotOverLongerNames) {
  const char* metrics = "# TYPE frames counter\nframes{core=\"0\"} 2\nframes{core=\"1\"} 3\nframes_lost 7\n";
  EXPECT_EQ(find_metric(metrics, "frames"), 5);
  EXPECT_EQ(find_metric(metrics, "frames{core=\"1\"}"), 3);
  EXPECT_EQ(find_metric(metrics, "frame"), std::nullopt);
}

TEST(Hosts, ShowAChildOnlyTheirOwnLinks) {
  SLUICE_REQUIRE_NAMESPACES();
  const TwoHosts hosts;
  EXPECT_THAT(hosts.a.run({"ls", "/sys/class/net"}), HasSubstr("wire"));
  EXPECT_THAT(hosts.b.run({"ip", "address"}), HasSubstr(TwoHosts::ip_b));
  const Host::Visit visit = hosts.a.enter();
  EXPECT_THAT(run({"ip", "address"}).out, HasSubstr(TwoHosts::ip_a));
}

}  // namespace
}  // namespace sluice::test
