#include "tools/sluice/meter.hpp"

#include <absl/strings/str_split.h>

#include <nlohmann/json.hpp>
#include <set>

#include "tools/sluice/daemon_socket.hpp"
#include "tools/sluice/rail_interfaces.hpp"

namespace sluice::tools {
namespace {

using Json = nlohmann::json;

perf::EngineReading read_daemon(const std::string& host) {
  const Json status = Json::parse(status_across_upgrades(daemon_socket({})));
  perf::EngineReading reading;
  const std::string prefix = host.empty() ? "" : to_string(resolve_host(host, default_port).ip) + ':';
  // A peer with several rails is reached at other addresses too, on the same connection.
  std::set<Json> connections;
  for (const Json& path : status.at("peers")) {
    if (path.value("address", "").starts_with(prefix)) connections.insert(path.at("connection"));
  }
  std::set<Json> rails;
  for (const Json& source : status.at(host.empty() ? "rails" : "peers")) {
    if (!host.empty() && !connections.contains(source.at("connection"))) continue;
    reading.frames += source.value("tx_frames", std::uint64_t{0});
    reading.retransmitted += source.value("retransmitted_frames", std::uint64_t{0});
    rails.insert(source.value("rail", ""));
  }
  for (const Json& rail : status.at("rails")) {
    if (rails.contains(rail.at("name"))) reading.line_rate += 8 * rail.value("link_speed_bytes", 0.0);
  }
  for (const Json& core : status.at("cores")) reading.daemon_seconds += core.value("busy_s", 0.0);
  return reading;
}

// Of the kernel interfaces that an embedded engine's rails name. Other devices do not say.
double embedded_line_rate() {
  std::vector<std::string> rails =
      absl::StrSplit(environment("SLUICE_RAILS").value_or(""), absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty());
  if (rails.empty()) rails = config::read_site().rails;
  double megabits = 0;
  for (const hw::Interface& interface : interfaces_of(rails)) megabits += interface.megabits_per_second;
  return megabits * 1e6;
}

}  // namespace

perf::EngineReading read_engine(const Endpoint& endpoint, const std::string& host) {
  const Statistics own = endpoint.statistics();
  if (own.attached) return read_daemon(host);
  return {own.frames_sent, own.frames_retransmitted, 0, host.empty() ? 0 : embedded_line_rate()};
}

}  // namespace sluice::tools
