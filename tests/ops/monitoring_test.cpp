// The metrics, the alert rules and the dashboard, against a real Prometheus.
#include <absl/strings/str_replace.h>
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "tests/support/support.hpp"

namespace sluice::test {
namespace {

using nlohmann::json;
using testing::HasSubstr;

std::string monitoring(const std::string& file) { return source("packaging/monitoring/" + file); }

std::set<std::string> metrics_named_in(const std::string& text) {
  std::set<std::string> names;
  for (std::size_t at = text.find("sluice_"); at != std::string::npos; at = text.find("sluice_", at + 1)) {
    names.insert(text.substr(at, text.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", at) - at));
  }
  return names;
}

class Prometheus {
 public:
  Prometheus(const Host& host, const Daemon& a, const Daemon& b) : host_(host) {
    write_file(
        directory_ / "prometheus.yml",
        fmt::format("global: {{scrape_interval: 200ms, evaluation_interval: 1s}}\n"
                    "scrape_configs: [{{job_name: sluice, static_configs: [{{targets: ['{}', '{}']}}]}}]\n",
                    instance_of(a), instance_of(b)));
    server_.emplace(Command{"prometheus", "--config.file", directory_ / "prometheus.yml",
                            "--storage.tsdb.path", directory_ / "data", "--web.listen-address", address},
                    Launch{.host = &host});
  }

  static std::string instance_of(const Daemon& daemon) {
    return fmt::format("127.0.0.1:{}", daemon.metrics_port());
  }

  // The values of the series that are numbers; none if the query fails.
  [[nodiscard]] std::vector<double> ask(const std::string& query) const {
    const Outcome outcome =
        run({"promtool", "query", "instant", "-o", "json", std::string("http://") + address, query},
            {.host = &host_});
    std::vector<double> values;
    for (const json& series : outcome.ok() ? json::parse(outcome.out) : json::array()) {
      const double value = std::stod(series.at("value").at(1).get<std::string>());
      if (std::isfinite(value)) values.push_back(value);
    }
    return values;
  }

 private:
  static constexpr const char* address = "127.0.0.1:9090";

  const Host& host_;
  TempDir directory_;
  std::optional<Process> server_;
};

TEST(Monitoring, TheAlertRulesPassTheirTests) {
  for (const Command& command : {Command{"promtool", "test", "rules", monitoring("alerts_test.yml")},
                                 Command{"promtool", "check", "config", monitoring("prometheus.yml")}}) {
    const Outcome outcome = run(command);
    EXPECT_TRUE(outcome.ok()) << outcome;
  }
}

TEST(Monitoring, TheManualNamesEveryMetric) {
  const std::string metrics = Daemon().metrics();
  const std::set<std::string> documented = metrics_named_in(read_file(source("docs/metrics.md")));
  std::istringstream lines(metrics);
  for (std::string hash, kind, name, rest; lines >> hash >> kind; std::getline(lines, rest)) {
    if (kind == "TYPE" && lines >> name && name.starts_with("sluice_")) {
      EXPECT_TRUE(documented.contains(name)) << name;
    }
  }
}

TEST(Monitoring, PrometheusSeesWhatPerfSentAndAnswersEveryPanel) {
  SLUICE_REQUIRE_NAMESPACES();
  // Both daemons are on the end of a link that has a speed, and a name that must be escaped.
  const Link link{.name = "wi\"re", .mtu = 9000};
  const TwoHosts hosts(link);
  const Launch on_a{.host = &hosts.a};
  const Daemon sender({"--rail", "udp:" + link.name, "--port", "7001"}, on_a);
  const Daemon receiver({"--rail", "udp:" + link.name, "--port", "7002"}, on_a);
  const Prometheus prometheus(hosts.a, sender, receiver);
  ASSERT_TRUE(eventually([&] { return prometheus.ask("up == 1").size() == 2; }));

  Launch client = sender.client();
  client.environment["SLUICE_SAME_HOST"] = "off";
  const Process listener({built("bin/sluice"), "perf", "--listen"}, receiver.client());
  const auto send = [&] {
    const Outcome outcome = run({built("bin/sluice"), "perf", std::string(TwoHosts::ip_a) + ":7002", "--test",
                                 "bandwidth", "--seconds", "0.7", "--verify", "--json"},
                                client);
    EXPECT_TRUE(outcome.ok()) << outcome;
    return json::parse(outcome.out).at("messages").get<double>() * (1 << 20);
  };
  const double payload = send() + send();

  const auto total = [&](const char* metric, const Daemon& daemon) {
    const auto values =
        prometheus.ask(fmt::format("sum({}{{instance='{}'}})", metric, Prometheus::instance_of(daemon)));
    return values.empty() ? 0 : values.front();
  };
  ASSERT_TRUE(eventually([&] {
    return total("sluice_clients", sender) == 0 && total("sluice_user_rx_bytes_total", receiver) >= payload;
  }));
  const auto about = [&](double overhead) {
    return testing::AllOf(testing::Ge(payload), testing::Le(payload + overhead));
  };
  const double framing = 0.01 * payload + 9000 * (total("sluice_retransmitted_frames_total", sender) + 100);
  EXPECT_THAT(total("sluice_tx_bytes_total", sender), about(framing));
  EXPECT_THAT(total("sluice_rx_bytes_total", receiver), about(framing));
  EXPECT_THAT(total("sluice_user_tx_bytes_total", sender), about(0.001 * payload));
  EXPECT_THAT(total("sluice_user_rx_bytes_total", receiver), about(0.001 * payload));

  const TempDir directory;
  write_file(directory / "metrics", sender.metrics());
  const Outcome lint = run({"sh", "-c", "promtool check metrics <$0", directory / "metrics"});
  EXPECT_TRUE(lint.ok()) << lint;
  EXPECT_THAT(sender.metrics(), HasSubstr(R"(rail="udp:wi\"re")"));

  const json dashboard = json::parse(read_file(monitoring("dashboard.json")));
  int queries = 0;
  for (const json& panel : dashboard.at("panels")) {
    for (const json& target : panel.value("targets", json::array())) {
      const std::string query = absl::StrReplaceAll(target.at("expr").get<std::string>(),
                                                    {{"$instance", ".*"}, {"$__rate_interval", "5m"}});
      EXPECT_FALSE(prometheus.ask(query).empty()) << query;
      ++queries;
    }
  }
  EXPECT_GT(queries, 20);
  // The rules' own tests make up their series, and would not notice a metric that was renamed.
  for (const std::string& name :
       metrics_named_in(read_file(monitoring("alerts.yml")) + dashboard.at("templating").dump())) {
    EXPECT_FALSE(prometheus.ask(name).empty()) << name;
  }
}

}  // namespace
}  // namespace sluice::test
