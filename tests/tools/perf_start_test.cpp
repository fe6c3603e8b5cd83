// How `sluice perf` starts, or refuses to.
#include <gmock/gmock.h>

#include "tests/tools/perf_command.hpp"

namespace sluice::perf {
namespace {

TEST(Perf, RefusesNonsenseInOneLineThatNamesIt) {
  const auto rate = [](const char* flag, const char* value) {
    return std::pair<Command, std::string>{{"127.0.0.1", "--test", "rate", flag, value}, flag};
  };
  const std::vector<std::pair<Command, std::string>> cases{
      {{}, "HOST"},
      {{"127.0.0.1"}, "--test"},
      {{"127.0.0.1", "--test", "a\nb"}, "--test a b does not exist"},
      {{"127.0.0.1", "--test", "atomic", "--size", "2"}, "--size is 4 or 8"},
      {{"127.0.0.1", "--test", "latency", "--window", "2"}, "--window"},
      {{"127.0.0.1", "--test", "bandwidth", "--window", "10000"}, "--size times --window"},
      {{"127.0.0.1:70000", "--test", "rate"}, "70000"},
      {{"127.0.0.1/8", "--test", "rate"}, "slash"},
      {{"--listen", "--port", "0"}, "--port"},
      {{"--listen", "--port", "65536"}, "--port"},
      {{"--listen", "127.0.0.1"}, "--listen"},
      rate("--port", "1"),
      rate("--sizes", "1"),
      rate("--size", "-1"),
      rate("--size", ""),
      rate("--size", "big"),
      rate("--size", "1.5"),
      rate("--size", "9G"),
      rate("--size", "99999999999999999999999"),
      rate("--window", "0"),
      rate("--window", "-1"),
      rate("--window", ""),
      rate("--window", "2000000"),
      rate("--seconds", "0"),
      rate("--seconds", "-1"),
      rate("--seconds", "nan"),
      rate("--seconds", "inf"),
      rate("--size", "8,"),
      rate("--size", "1M..8"),
      rate("--streams", "0"),
      rate("--load", "fast"),
      rate("--load", "50%"),
      rate("--load", "1e300"),
      rate("--line-rate", "100G"),
      rate("--min-rate", "nan"),
      rate("--max-p50", "5"),
      rate("--max-resent", "-1"),
      {{"127.0.0.1", "--test", "latency", "--both"}, "--both"},
      {{"127.0.0.1", "127.0.0.1", "--test", "rate"}, "twice"},
  };
  for (const auto& [arguments, named] : cases) {
    SCOPED_TRACE(testing::PrintToString(arguments));
    const Outcome outcome = test::run(perf(arguments));
    EXPECT_EQ(outcome.exit_code, 2);
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, HasSubstr(named));
    EXPECT_EQ(std::count(outcome.err.begin(), outcome.err.end(), '\n'), 1) << outcome.err;
  }
}

TEST(Perf, SaysHowToStartAListenerWhenThereIsNone) {
  const Outcome outcome = test::run(perf({loopback(test::free_port()), "--test", "rate"}),
                                    {.environment{{"SLUICE_TIMEOUT", "1"}}});
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_THAT(outcome.err, HasSubstr("sluice perf --listen"));
}

TEST(Perf, RefusesAWrongRailAddressOrDaemonInOneLine) {
  for (const auto& [name, value] : {std::pair{"SLUICE_RAILS", "udp:absent0"},
                                    {"SLUICE_RAILS", "pigeon:lo"},
                                    {"SLUICE_RAILS", "dpdk:absent0"},
                                    {"SLUICE_SOCKET", "/absent/sluiced.sock"},
                                    {"SLUICE_TIMEOUT", "soon"}}) {
    for (const Command& arguments : {Command{"--listen"}, Command{"127.0.0.1", "--test", "rate"}}) {
      const Outcome outcome = test::run(perf(arguments), {.environment{{name, value}}});
      EXPECT_GT(outcome.exit_code, 0) << outcome;
      EXPECT_THAT(outcome.err, HasSubstr(value));
      EXPECT_EQ(std::count(outcome.err.begin(), outcome.err.end(), '\n'), 1) << outcome;
    }
  }
}

TEST(Perf, FindsLocalhostWhereTheDefaultRailIsNotLoopback) {
  SLUICE_REQUIRE_NAMESPACES();
  const test::TwoHosts hosts;
  for (const char* listener_rails : {"", "udp:lo"}) {
    const Process listener(perf({"--listen"}),
                           {.environment{{"SLUICE_RAILS", listener_rails}}, .host = &hosts.a});
    const Outcome outcome =
        test::run(perf({"localhost", "--test", "latency", "--seconds", "0.01"}), {.host = &hosts.a});
    EXPECT_TRUE(outcome.ok()) << outcome;
  }
}

}  // namespace
}  // namespace sluice::perf
