#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <random>
#include <sstream>

#include "sluice/sluice.hpp"
#include "tests/support/support.hpp"
#include "tools/sluice/perf/histogram.hpp"
#include "tools/sluice/perf/pattern.hpp"
#include "tools/sluice/perf/protocol.hpp"

namespace sluice::perf {
namespace {

using namespace std::chrono_literals;
using nlohmann::json;
using test::Command;
using test::Launch;
using test::Outcome;
using test::Process;
using testing::HasSubstr;

Command perf(Command arguments) {
  arguments.insert(arguments.begin(), {test::built("bin/sluice"), "perf"});
  return arguments;
}

std::string loopback(std::uint16_t port) { return "127.0.0.1:" + std::to_string(port); }

TEST(PerfPattern, NoticesAnyFlippedBitAndAnyOtherMessage) {
  const Pattern pattern(7);
  for (std::size_t size = 1; size <= 25; ++size) {
    std::vector<std::byte> message(size);
    pattern.fill(41, message);
    EXPECT_TRUE(pattern.matches(41, message));
    EXPECT_FALSE(pattern.matches(42, message));
    EXPECT_FALSE(Pattern(8).matches(41, message));
    for (std::size_t bit = 0; bit < 8 * size; ++bit) {
      std::vector<std::byte> damaged = message;
      damaged[bit / 8] ^= std::byte{1} << bit % 8;
      EXPECT_FALSE(pattern.matches(41, damaged)) << "bit " << bit << " of " << size << " bytes";
    }
  }
}

TEST(PerfPattern, NoticesPiecesInTheWrongPlace) {
  std::vector<std::byte> message(4096);
  Pattern(7).fill(0, message);
  std::rotate(message.begin(), message.begin() + 2048, message.end());
  EXPECT_FALSE(Pattern(7).matches(0, message));
}

TEST(PerfHistogram, AgreesWithSortingToAThousandth) {
  std::mt19937_64 random(1);
  Histogram histogram;
  std::vector<double> samples;
  for (int count = 0; count < 10000; ++count) {
    const std::uint64_t bits = 1 + random() % 63;
    const std::chrono::nanoseconds sample(random() >> (64 - bits));
    histogram.record(sample);
    samples.push_back(static_cast<double>(sample.count()));
  }
  std::sort(samples.begin(), samples.end());
  for (const auto& [share, rank] : {std::pair{0.125, 1250}, {0.25, 2500}, {0.5, 5000}, {1.0, 10000}}) {
    const double expected = samples[rank - 1];
    EXPECT_NEAR(static_cast<double>(histogram.percentile(share).count()), expected, expected / 1000);
  }
}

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

enum class Hosting { embedded, daemons, same_host };

class PerfPair : public testing::TestWithParam<Hosting> {
 protected:
  PerfPair() {
    if (GetParam() == Hosting::daemons) {
      const Command patient{"--timeout", "60"};
      client_side_ = client_daemon_.emplace(patient).client();
      listener_side_ = listener_daemon_.emplace(patient).client();
    }
    for (Launch* side : {&client_side_, &listener_side_}) {
      side->environment["SLUICE_SAME_HOST"] = GetParam() == Hosting::same_host ? "on" : "off";
    }
    port_ = listener_daemon_ ? listener_daemon_->port() : test::free_port();
  }

  Process listen() const {
    return Process(
        perf(listener_daemon_ ? Command{"--listen"} : Command{"--listen", "--port", std::to_string(port_)}),
        listener_side_);
  }

  Process start_client(Command arguments, const char* seconds = "0.05") const {
    arguments.insert(arguments.end(), {loopback(port_), "--seconds", seconds, "--verify", "--json"});
    return Process(perf(arguments), client_side_);
  }

  static json result_of(const Process& client) {
    const Outcome outcome = client.wait();
    EXPECT_TRUE(outcome.ok()) << outcome;
    json result = json::parse(outcome.out);
    EXPECT_EQ(result.at("errors"), 0);
    EXPECT_GT(result.at("messages"), 0);
    EXPECT_EQ(result.at("driver"), GetParam() == Hosting::same_host ? "shm" : "udp");
    return result;
  }

  std::optional<test::Daemon> client_daemon_;
  std::optional<test::Daemon> listener_daemon_;
  Launch client_side_;
  Launch listener_side_;
  std::uint16_t port_ = 0;
};

std::string name_of(const testing::TestParamInfo<Hosting>& instance) {
  return std::array{"embedded", "daemons", "same_host"}[instance.index];
}

INSTANTIATE_TEST_SUITE_P(Hostings, PerfPair,
                         testing::Values(Hosting::embedded, Hosting::daemons, Hosting::same_host), name_of);

TEST_P(PerfPair, ReportsWhatTheListenerCounted) {
  const Process listener = listen();
  for (const auto& [name, size, window] :
       {std::tuple{"latency", 8, 1}, {"rate", 8, 1024}, {"bandwidth", 1 << 20, 4}}) {
    const json result = result_of(start_client({"--test", name}));
    EXPECT_EQ(result.at("test"), name);
    EXPECT_EQ(result.at("size"), size);
    EXPECT_EQ(result.at("window"), window);
    const double rate = result.at("messages").get<double>() / result.at("seconds").get<double>();
    EXPECT_DOUBLE_EQ(result.at("messages_per_s").get<double>(), rate);
    EXPECT_DOUBLE_EQ(result.at("bytes_per_s").get<double>(), rate * size);
    if (window == 1) {
      EXPECT_GT(result.at("latency_p50_us"), 0);
      EXPECT_GE(result.at("latency_p999_us"), result.at("latency_p50_us"));
    } else {
      EXPECT_TRUE(result.at("latency_p50_us").is_null());
    }
    EXPECT_TRUE(listener.wait_for_output("received " + result.at("messages").dump() + " messages of " +
                                         std::to_string(size) + " bytes, 0 wrong"));
  }
  const Outcome outcome = listener.stop();
  EXPECT_TRUE(outcome.ok()) << outcome;
}

TEST_P(PerfPair, VerifiesSizesAndWindowsAtEachThreshold) {
  const Process listener = listen();
  for (const Command& arguments : std::vector<Command>{
           {"--test", "latency", "--size", "0"},
           {"--test", "latency", "--size", "4097"},
           {"--test", "latency", "--size", "1M", "--ordinary-memory"},
           {"--test", "rate", "--size", "0", "--window", "1"},
           {"--test", "rate", "--size", "3", "--window", "7"},
           {"--test", "rate", "--size", "4096", "--window", "5000"},
           {"--test", "rate", "--size", "4097"},
           {"--test", "bandwidth", "--size", "65537", "--ordinary-memory"},
       }) {
    SCOPED_TRACE(testing::PrintToString(arguments));
    result_of(start_client(arguments));
  }
}

TEST_P(PerfPair, VerifiesPutsGetsAndAtomics) {
  const Process listener = listen();
  for (const Command& arguments : std::vector<Command>{
           {"--test", "put"},
           {"--test", "put", "--size", "0", "--window", "1"},
           {"--test", "put", "--size", "1M", "--ordinary-memory"},
           {"--test", "get", "--size", "3", "--window", "7"},
           {"--test", "get", "--size", "65537"},
           {"--test", "atomic", "--size", "4", "--window", "100", "--ordinary-memory"},
       }) {
    SCOPED_TRACE(testing::PrintToString(arguments));
    EXPECT_TRUE(result_of(start_client(arguments)).at("latency_p50_us").is_null());
  }
  EXPECT_GT(result_of(start_client({"--test", "atomic"})).at("latency_p50_us"), 0);
}

TEST_P(PerfPair, ClientsWaitForALateListenerWhichServesThemAll) {
  const std::array clients{start_client({"--test", "rate"}), start_client({"--test", "bandwidth"}),
                           start_client({"--test", "latency"})};
  std::this_thread::sleep_for(200ms);
  const Process listener = listen();
  for (const Process& client : clients) result_of(client);
}

TEST_P(PerfPair, TheListenerOutlivesAClientKilledInMidTest) {
  listener_side_.environment["SLUICE_TIMEOUT"] = "3";
  const Process listener = listen();
  const Process victim = start_client({"--test", "bandwidth"}, "600");
  ASSERT_TRUE(listener.wait_for_output("serving"));
  victim.stop(SIGKILL);
  result_of(start_client({"--test", "rate"}));
  EXPECT_TRUE(listener.wait_for_output("dropped a client"));
}

TEST_P(PerfPair, AClientFailsWhenItsListenerStops) {
  const Process listener = listen();
  const Process client = start_client({"--test", "rate"}, "600");
  ASSERT_TRUE(listener.wait_for_output("serving"));
  EXPECT_TRUE(listener.stop().ok());
  const Outcome outcome = client.wait();
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_EQ(outcome.out, "");
  EXPECT_THAT(outcome.err, HasSubstr("the peer closed"));
}

std::vector<json> results_in(const Outcome& outcome) {
  std::vector<json> results;
  std::istringstream lines(outcome.out);
  for (std::string line; std::getline(lines, line);) results.push_back(json::parse(line));
  return results;
}

TEST_P(PerfPair, SweepsSizesWithSeveralStreamsEachWay) {
  const Process listener = listen();
  const Outcome outcome =
      start_client({"--test", "rate", "--size", "8,3K..8K", "--streams", "2", "--both"}).wait();
  ASSERT_TRUE(outcome.ok()) << outcome << listener.out();
  std::string rows;
  double messages = 0;
  for (const json& result : results_in(outcome)) {
    rows += result.at("size").dump() + result.at("direction").get<std::string>() + ' ';
    EXPECT_EQ(result.at("streams"), 2);
    EXPECT_GT(result.at("cpu_ns_per_byte"), 0);
    EXPECT_TRUE(result.at("frames") > 0 || GetParam() == Hosting::same_host);
    messages += result.at("messages").get<double>();
  }
  EXPECT_EQ(rows, "8out 8in 3072out 3072in 6144out 6144in 8192out 8192in ");
  std::istringstream words(listener.stop().out);
  for (std::string word; words >> word;) {
    double count = 0;
    if ((word == "sent" || word == "received") && words >> count) messages -= count;
  }
  EXPECT_EQ(messages, 0);
}

TEST_P(PerfPair, KeepsToTheOfferedLoad) {
  const Process listener = listen();
  for (const Command& arguments :
       std::vector<Command>{{"--test", "latency", "--load", "1K"},
                            {"--test", "latency", "--size", "50000", "--load", "0.4Gbit"},
                            {"--test", "rate", "--load", "1K", "--streams", "2"}}) {
    const json result = result_of(start_client(arguments, "0.1"));
    EXPECT_EQ(result.at("offered_per_s"), 1000);
    EXPECT_LE(result.at("messages"), 100);
  }
}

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
  const Outcome outcome =
      measure({"--test", "rate", "--load", "100", "--seconds", "1.5", "--progress", "--csv"});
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

// One end is played by the test, which misbehaves as a faulty transport would.
class PerfByHand : public testing::Test {
 protected:
  template <class Message>
  Message receive(Tag tag) {
    Message message{};
    const Status status = endpoint_.receive(peer_, tag, bytes_of(message), after(test::patience)).wait();
    EXPECT_EQ(status.error, Errc::ok);
    peer_ = status.peer;
    last_size_ = status.size;
    return message;
  }

  void send(Tag tag, ConstBuffer message, const SendOptions& options = {}) {
    EXPECT_EQ(endpoint_.send(peer_, tag, message, options).wait().error, Errc::ok);
  }

  // Returns the verdict.
  std::string propose(ConstBuffer plan) {
    if (!listener_) listener_.emplace(perf({"--listen", "--port", std::to_string(other_port_)}));
    peer_ = endpoint_.resolve(loopback(other_port_) + "/" + std::string(service_name));
    send(plan_tag, plan);
    const auto verdict = receive<std::array<char, max_verdict_size>>(verdict_tag);
    return {verdict.data(), last_size_};
  }

  Process accept(Command arguments) {
    endpoint_.publish(service_name);
    arguments.insert(arguments.end(), {loopback(port_), "--seconds", "1e-9", "--verify", "--json"});
    Process client(perf(arguments));
    const Plan plan = receive<Plan>(plan_tag);
    region_ = endpoint_.expose(bytes_of(exposed_), {.key = Key{plan.seed}});
    send(verdict_tag, {});
    const Cost cost;
    send(cost_tag, bytes_of(cost));
    return client;
  }

  std::uint16_t port_ = test::free_port();
  std::uint16_t other_port_ = test::free_port();
  std::optional<Process> listener_;  // outlives the endpoint, whose close would wait for a killed one
  Endpoint endpoint_{{.rails{"udp:lo"}, .port = port_, .same_host = false}};
  std::uint64_t exposed_ = 7;  // neither the pattern nor a count of zero
  Region region_;
  Peer peer_ = any_peer;
  std::size_t last_size_ = 0;
};

TEST_F(PerfByHand, TheListenerCountsWrongBytesLengthsAndOrder) {
  const Plan plan{.verify = 1, .size = 100, .window = 64, .seed = 5};
  ASSERT_EQ(propose(bytes_of(plan)), "");
  const auto send_data = [&](std::uint64_t sequence, std::size_t size, std::byte damage = {}) {
    std::vector<std::byte> message(size);
    Pattern(plan.seed).fill(sequence, message);
    message.back() ^= damage;
    send(data_tag, message);
  };
  send_data(0, 100);
  send_data(1, 100, std::byte{1});
  send_data(2, 99);
  send_data(3, 101);
  send_data(3, 100);
  send_data(5, 100);
  send(data_tag, {}, {.immediate = 6});
  const auto tally = receive<Tally>(tally_tag);
  EXPECT_EQ(tally.last, 1);
  EXPECT_EQ(tally.messages, 6);
  EXPECT_EQ(tally.errors, 4);
}

TEST_F(PerfByHand, TheListenerRefusesAPlanThatIsTooLarge) {
  const Plan plan{.size = std::uint64_t{1} << 60, .window = 16};
  EXPECT_THAT(propose(bytes_of(plan)), HasSubstr("--size"));
  EXPECT_TRUE(test::run(perf({loopback(other_port_), "--test", "rate", "--seconds", "0.01"})).ok());
}

TEST_F(PerfByHand, TheListenerRefusesAPlanOfAnotherShape) {
  EXPECT_THAT(propose(std::vector<char>(sizeof(Plan) + 1)), HasSubstr("version"));
}

TEST_F(PerfByHand, AClientKeepsToItsWindowAndReportsMissingMessages) {
  const Process client = accept({"--test", "rate", "--window", "10"});
  for (int count = 0; count < 10; ++count) receive<std::uint64_t>(data_tag);
  receive<std::uint64_t>(data_tag);
  EXPECT_EQ(last_size_, 0) << "the end mark must follow a full window";
  const Tally tally{.messages = 7, .last = 1};
  send(tally_tag, bytes_of(tally));
  const Outcome outcome = client.wait();
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_EQ(json::parse(outcome.out).at("messages"), 7);
  EXPECT_EQ(json::parse(outcome.out).at("errors"), 3);
}

TEST_F(PerfByHand, AClientChecksEchoes) {
  const Process client = accept({"--test", "latency"});
  const std::uint64_t damaged = receive<std::uint64_t>(data_tag) ^ 1;
  send(data_tag, bytes_of(damaged));
  receive<std::uint64_t>(data_tag);
  const Tally tally{.messages = 1, .last = 1};
  send(tally_tag, bytes_of(tally));
  const Outcome outcome = client.wait();
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_EQ(json::parse(outcome.out).at("errors"), 1);
}

class PerfFetching : public PerfByHand, public testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(Tests, PerfFetching, testing::Values("get", "atomic"));

TEST_P(PerfFetching, AClientChecksWhatItFetches) {
  const Process client = accept({"--test", GetParam(), "--window", "1"});
  receive<std::uint64_t>(data_tag);
  const Tally tally{.messages = 1, .last = 1};
  send(tally_tag, bytes_of(tally));
  const Outcome outcome = client.wait();
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_EQ(json::parse(outcome.out).at("errors"), 1);
}

TEST_F(PerfByHand, TheListenerChecksTheLastPutToEachSlot) {
  const Plan plan{.verify = 1, .access = Access::put, .size = 8, .window = 2, .seed = 5};
  ASSERT_EQ(propose(bytes_of(plan)), "");
  std::uint64_t word = 0;
  Pattern(plan.seed).fill(2, bytes_of(word));
  ASSERT_TRUE(endpoint_.put({peer_, Key{plan.seed}}, bytes_of(word)).wait().ok());
  send(data_tag, {}, {.immediate = 3});
  EXPECT_EQ(receive<Tally>(tally_tag).errors, 1);
}

}  // namespace
}  // namespace sluice::perf
