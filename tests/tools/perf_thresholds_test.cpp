// `sluice perf` as an acceptance test: several hosts, line rates and verdicts.
#include <gmock/gmock.h>

#include "tests/tools/perf_command.hpp"
#include "tools/sluice/meter.hpp"
#include "tools/sluice/perf/summary.hpp"

namespace sluice::perf {
namespace {

class PerfHosts : public testing::Test {
 protected:
  Outcome measure(Command arguments) const {
    arguments.insert(arguments.end(), {loopback(ports_[0]), loopback(ports_[1])});
    return test::run(perf(arguments), off_);
  }

  Process listen(std::size_t index, const char* rail) const {
    return Process(perf({"--listen", "--port", std::to_string(ports_.at(index))}),
                   {.environment{{"SLUICE_RAILS", rail}}});
  }

  std::array<std::uint16_t, 2> ports_{test::free_port(), test::free_port()};
  Launch off_{.environment{{"SLUICE_SAME_HOST", "off"}}};
};

TEST_F(PerfHosts, TheLossyOneFailsItsThresholdAndTheSumIsRight) {
  const std::array listeners{listen(0, "udp:lo"), listen(1, "udp:lo,loss=30%")};
  const Outcome outcome = measure(
      {"--test", "bandwidth", "--seconds", "0.01", "--max-resent", "15", "--line-rate", "8Gbit", "--json"});
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_THAT(outcome.err,
              testing::MatchesRegex("sluice: " + loopback(ports_[1]) + ": [^\n]* --max-resent\n"));
  const std::vector<json> results = results_in(outcome);
  ASSERT_EQ(results.size(), 3);
  EXPECT_EQ(results[0].at("passed"), true);
  EXPECT_EQ(results[1].at("passed"), false);
  EXPECT_EQ(results[2].at("messages"),
            results[0].at("messages").get<int>() + results[1].at("messages").get<int>());
  EXPECT_DOUBLE_EQ(results[2].at("line_rate_share").get<double>(),
                   results[2].at("bytes_per_s").get<double>() / 1e9);
}

TEST_F(PerfHosts, EachThresholdPassesAndFails) {
  const std::array listeners{listen(0, "udp:lo"), listen(1, "udp:lo")};
  for (const auto& [flag, easy, hard] : {std::tuple{"--min-rate", "0.01", "1G"},
                                         {"--min-rate", "1bit", "100Gbit"},
                                         {"--max-p50", "1e8", "0.001"},
                                         {"--max-p999", "1e8", "0.001"}}) {
    EXPECT_EQ(measure({"--test", "latency", "--seconds", "0.01", flag, easy}).exit_code, 0) << flag;
    EXPECT_THAT(measure({"--test", "latency", "--seconds", "0.01", flag, hard}).err, HasSubstr(flag));
  }
  // Loopback has no speed, and what cannot be measured does not pass.
  EXPECT_THAT(measure({"--test", "rate", "--seconds", "0.01", "--min-rate", "1%"}).err,
              HasSubstr("--line-rate"));
}

TEST_F(PerfHosts, OneThatIsAbsentDoesNotHideTheOther) {
  const Process listener = listen(0, "udp:lo");
  ASSERT_TRUE(listener.wait_for_output("listening"));
  off_.environment["SLUICE_TIMEOUT"] = "2";
  const Outcome outcome = measure(
      {"--test", "rate", "--load", "100", "--min-rate", "1", "--seconds", "1.5", "--progress", "--csv"});
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_THAT(outcome.out,
              testing::MatchesRegex("test,host,direction,size,[a-z0-9_,]*,passed\nrate," +
                                    loopback(ports_[0]) + ",out,8,[^\n]*,true\nrate,,out[^\n]*\n"));
  EXPECT_THAT(outcome.err,
              testing::AllOf(HasSubstr("1 s  "), HasSubstr("no listener at " + loopback(ports_[1]))));
}

// With one message in flight, a timer that began at each send would see the stall only once.
TEST_F(PerfHosts, AStallCountsAgainstEveryMessageThatItHeldUp) {
  const Process listener = listen(0, "udp:lo");
  const Process client(perf({loopback(ports_[0]), "--test", "latency", "--load", "1K", "--window", "1",
                             "--seconds", "0.5", "--json"}),
                       off_);
  ASSERT_TRUE(listener.wait_for_output("serving"));
  std::this_thread::sleep_for(20ms);
  listener.signal(SIGSTOP);
  std::this_thread::sleep_for(600ms);
  listener.signal(SIGCONT);
  EXPECT_GT(json::parse(client.wait().out).at("latency_p99_us"), 100000);
}

TEST_F(PerfHosts, ALoadThatIsNotCarriedFailsUnlessLessIsAccepted) {
  const std::array listeners{listen(0, "udp:lo"), listen(1, "udp:lo")};
  const Outcome outcome = measure({"--test", "rate", "--load", "1G", "--seconds", "0.01"});
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_THAT(outcome.err, testing::ContainsRegex(loopback(ports_[1]) + ": only [^ ]*% of --load"));
  EXPECT_TRUE(measure({"--test", "rate", "--load", "1G", "--seconds", "0.01", "--min-rate", "1"}).ok());
}

TEST_F(PerfHosts, InTurnEachHasTheWholeLinkAndThereIsNoSum) {
  const std::array listeners{listen(0, "udp:lo"), listen(1, "udp:lo")};
  const Outcome outcome = measure({"--test", "rate", "--size", "8,16", "--seconds", "0.01", "--in-turn",
                                   "--line-rate", "1000Gbit", "--min-rate", "90%", "--json"});
  std::vector<std::string> hosts;
  for (const json& result : results_in(outcome)) hosts.push_back(result.at("host"));
  const std::string first = loopback(ports_[0]);
  const std::string second = loopback(ports_[1]);
  EXPECT_THAT(hosts, testing::ElementsAre(first, first, second, second));
  EXPECT_THAT(outcome.err, testing::ContainsRegex(second + ": at 16 bytes, [0-9.]+% of the line rate"));
}

TEST(PerfLine, CountsOnlyTheRailsThatReachTheListener) {
  SLUICE_REQUIRE_NAMESPACES();
  const test::TwoHosts hosts;  // a veth pair says 10 Gbit/s
  test::join(hosts.a, hosts.b, {"spare", "10.78.0.1/24", "10.78.0.2/24"});
  const test::Daemon daemon({"--rail", "udp:wire", "--rail", "udp:spare"}, {.host = &hosts.a});
  const Launch embedded{.environment{{"SLUICE_RAILS", "udp:wire udp:spare"}}, .host = &hosts.a};
  for (const auto& [rails, port, gigabits] :
       {std::tuple{"udp:wire", "7001", 10}, {"udp:wire udp:spare", "7002", 20}}) {
    const Process listener(perf({"--listen", "--port", port}),
                           {.environment{{"SLUICE_RAILS", rails}}, .host = &hosts.b});
    for (const Launch& client : {embedded, daemon.client()}) {
      const Outcome outcome = test::run(perf({std::string(test::TwoHosts::ip_b) + ':' + port, "--test",
                                              "rate", "--seconds", "0.01", "--json"}),
                                        client);
      ASSERT_TRUE(outcome.ok()) << outcome;
      const json result = json::parse(outcome.out);
      EXPECT_NEAR(8e-9 * result.at("bytes_per_s").get<double>() / result.at("line_rate_share").get<double>(),
                  gigabits, 0.01);
    }
  }
}

struct Node {
  std::uint32_t port_gigabits;
  std::uint64_t carried_gigabits;
};

// The shortfalls when a host with a 100 Gbit/s port asks 90% of nodes a, b, c, ... at once.
std::string judge_at_once(const std::vector<Node>& nodes, const std::optional<std::string>& line_rate = {}) {
  ClientSettings settings{.test = "bandwidth", .line_rate = line_rate, .min_rate = "90%"};
  for (char name = 'a'; settings.hosts.size() < nodes.size(); ++name) settings.hosts.emplace_back(1, name);
  Endpoint endpoint({.rails{"udp:lo"}});
  std::deque<Stream> streams;
  for (const auto& [port, carried] : nodes) {
    Stream& stream =
        streams.emplace_back(endpoint, settings.hosts[streams.size()], Plan{.size = 125'000'000});
    stream.course.messages = carried;
    stream.course.finish = stream.course.start + 1000ms;
    stream.line = Line({Rail{100'000, 1, 24}}, {Rail{port * 1000, 2, 24}}, tools::engine_meter);
  }
  std::string text;
  for (const Result& result : summarise(streams, settings, Thresholds(settings))) {
    for (const std::string& shortfall : result.shortfalls)
      text += result.host.value_or("all") + ": " + shortfall + '\n';
  }
  return text;
}

TEST(PerfLine, OneSlowHostIsNamedThoughTheOthersFillTheLink) {
  EXPECT_EQ(judge_at_once({{100, 24}, {100, 23}, {100, 25}, {100, 24}}), "");
  EXPECT_EQ(judge_at_once({{100, 30}, {100, 5}, {100, 30}, {100, 30}}),
            "b: 20.0% of its 25 Gbit/s part of the line rate is below --min-rate\n");
}

TEST(PerfLine, ARailWithNoLinkOrNoPartnerFailsThoughTheOtherIsFull) {
  const ClientSettings settings{.test = "bandwidth", .min_rate = "90%"};
  const Rail live{8000, 1, 24};
  const Rails both{live, live};
  for (const auto& [ours, theirs, shortfalls] : {std::tuple{Rails{live}, both, 0U},
                                                 {both, Rails{live}, 1U},
                                                 {Rails{live, Rail{0, 2, 24}}, both, 1U}}) {
    const Line line(ours, theirs, tools::engine_meter);
    Result result{.host = "b", .size = 1'000'000'000, .seconds = 1, .messages = 1, .line_rate = line.rate()};
    Thresholds(settings).judge(result, line, 1);
    EXPECT_EQ(result.shortfalls.size(), shortfalls);
  }
}

TEST(PerfLine, APortThatCameUpSlowFailsUnlessThatIsMeant) {
  EXPECT_THAT(judge_at_once({{100, 88}, {10, 10}}),
              testing::MatchesRegex("b: its port runs at 10 Gbit/s and this host's at 100;[^\n]*\n"));
  EXPECT_EQ(judge_at_once({{25, 24}, {25, 24}}, "50Gbit"), "");
}

}  // namespace
}  // namespace sluice::perf
