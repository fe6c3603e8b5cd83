// Each test of `sluice perf`, in each hosting.
#include <gmock/gmock.h>

#include "tests/tools/perf_command.hpp"

namespace sluice::perf {
namespace {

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
  for (Command arguments : std::vector<Command>{{"--test", "latency", "--load", "1K"},
                                                {"--test", "latency", "--size", "50000", "--load", "0.4Gbit"},
                                                {"--test", "rate", "--load", "1K", "--streams", "2"}}) {
    arguments.insert(arguments.end(), {"--min-rate", "0.01"});  // a busy machine may not keep up
    const json result = result_of(start_client(arguments, "0.1"));
    EXPECT_EQ(result.at("offered_per_s"), 1000);
    EXPECT_LE(result.at("messages"), 100);
  }
}

}  // namespace
}  // namespace sluice::perf
