// A real sluiced, for one test.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "tests/support/files.hpp"
#include "tests/support/process.hpp"

// Put this first in a test that uses two_cores().
#define SLUICE_REQUIRE_TWO_CORES() \
  if (::sluice::test::two_cores().empty()) SLUICE_SKIP("this process may use only one core")

namespace sluice::test {

// For --cores; empty if there are not two.
std::string two_cores();

// The body of /metrics from a loopback port, or nothing if that does not answer with 200.
std::optional<std::string> scrape(std::uint16_t port, const Host* host = nullptr);

// The sum of a metric's series in a scrape, or nothing if it has none. `name` may go on with labels, as
// in `sluice_rx_frames_total{core="0"}`, to pick one series.
std::optional<double> find_metric(std::string_view metrics, std::string_view name);

// Runs with a socket and a metrics port of its own, and is killed on destruction.
class Daemon {
 public:
  // Returns once it is ready, or throws with its output. Unless `arguments` say otherwise, its rail is
  // udp:lo, and its port is a free one, or the default port when it has a host to itself.
  explicit Daemon(const Command& arguments = {}, const Launch& launch = {});

  [[nodiscard]] const std::string& socket() const { return socket_; }
  [[nodiscard]] std::uint16_t port() const { return port_; }
  [[nodiscard]] std::uint16_t metrics_port() const { return metrics_port_; }
  [[nodiscard]] const Process& process() const { return *process_; }
  // For a child that is to attach.
  [[nodiscard]] Launch client() const {
    return {.environment{{"SLUICE_SOCKET", socket_}}, .host = launch_.host};
  }

  // The command that started it, with `more` and --takeover.
  [[nodiscard]] Command successor(const Command& more = {}) const;
  // Runs that, and throws unless this daemon exits well. Returns the pause in milliseconds.
  double take_over(const Command& more = {});

  // Both throw if the daemon does not answer, and the second if it has no such metric.
  [[nodiscard]] std::string metrics() const;
  [[nodiscard]] double metric(std::string_view name) const;

 private:
  void await_ready() const;
  [[nodiscard]] Command command_line(const Command& arguments) const;

  TempDir directory_;
  Launch launch_;
  std::string socket_;
  std::uint16_t port_;
  std::uint16_t metrics_port_;
  Command command_;
  std::unique_ptr<Process> process_;
};

}  // namespace sluice::test
