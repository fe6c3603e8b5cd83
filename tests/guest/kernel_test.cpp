// The udp driver under kernel settings that belong to the whole machine, and so are known only in the guest.
#include <gmock/gmock.h>

#include "tests/support/files.hpp"
#include "tests/support/network.hpp"

namespace sluice::test {
namespace {

TEST(Kernel, MessagesCrossSocketBuffersThatAreCappedAndItIsSaidOnce) {
  ASSERT_EQ(read_file("/proc/sys/net/core/rmem_max"), "212992\n") << "run this under scripts/guest";
  const TwoHosts hosts;
  const auto perf = [](const Command& arguments) {
    Command command{"setpriv", "--bounding-set=-net_admin", built("bin/sluice"), "perf"};
    command.insert(command.end(), arguments.begin(), arguments.end());
    return command;
  };
  const Process listener(perf({"--listen"}), {{{"SLUICE_LOG", "info"}}, &hosts.b});
  const Outcome outcome =
      run(perf({TwoHosts::ip_b, "--test", "bandwidth", "--window", "2", "--seconds", "0.2", "--verify"}),
          {.host = &hosts.a});
  EXPECT_TRUE(outcome.ok()) << outcome;
  const std::string log = listener.stop().err;
  const std::string remedy = "raise net.core.rmem_max";
  EXPECT_THAT(log, testing::HasSubstr(remedy));
  EXPECT_EQ(log.find(remedy), log.rfind(remedy)) << log;
}

}  // namespace
}  // namespace sluice::test
