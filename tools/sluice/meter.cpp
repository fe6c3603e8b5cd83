#include "tools/sluice/meter.hpp"

#include <absl/strings/str_split.h>

#include <nlohmann/json.hpp>
#include <set>

#include "dataplane/setup/pairing.hpp"
#include "tools/sluice/daemon_socket.hpp"
#include "tools/sluice/rail_interfaces.hpp"

namespace sluice::tools {
namespace {

using Json = nlohmann::json;

void add(perf::Rails& rails, const hw::RailInfo& info) {
  auto* const unused = std::ranges::find(rails, 0U, &perf::Rail::ip);
  if (unused == rails.end()) return;
  *unused = {info.megabits_per_second, raw(info.address.ip), info.prefix, dataplane::offer_of(info).network};
}

perf::EngineReading read_daemon(const std::string& host) {
  const Json status = Json::parse(status_across_upgrades(daemon_socket({})));
  perf::EngineReading reading;
  const std::string prefix = host.empty() ? "" : to_string(resolve_host(host, default_port).ip) + ':';
  // A peer with several rails is reached at other addresses too, on the same connection.
  std::set<Json> connections;
  for (const Json& path : status.at("peers")) {
    if (path.value("address", "").starts_with(prefix)) connections.insert(path.at("connection"));
  }
  for (const Json& source : status.at(host.empty() ? "rails" : "peers")) {
    if (!host.empty() && !connections.contains(source.at("connection"))) continue;
    reading.frames += source.value("tx_frames", std::uint64_t{0});
    reading.retransmitted += source.value("retransmitted_frames", std::uint64_t{0});
  }
  for (const Json& rail : status.at("rails")) {
    add(reading.rails,
        {.driver = rail.at("driver"),
         .address = resolve_host(rail.value("address", ""), default_port),
         .prefix = rail.value("prefix", std::uint8_t{32}),
         .megabits_per_second = static_cast<std::uint32_t>(rail.value("link_speed_bytes", 0.0) / 125000)});
  }
  for (const Json& core : status.at("cores")) reading.daemon_seconds += core.value("busy_s", 0.0);
  return reading;
}

// Those on kernel interfaces. Other devices do not say.
perf::Rails embedded_rails() {
  std::vector<std::string> specs =
      absl::StrSplit(environment("SLUICE_RAILS").value_or(""), absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty());
  if (specs.empty()) specs = config::read_site().rails;
  perf::Rails rails;
  for (const hw::Interface& interface : interfaces_of(specs)) {
    hw::RailInfo info = hw::describe_rail(interface);
    info.driver = "udp";
    if (!interface.address) info.address.ip = Ipv4{UINT32_MAX};  // a dpdk rail with an address of its own
    add(rails, info);
  }
  return rails;
}

perf::EngineReading read_engine(const Endpoint& endpoint, const std::string& host) {
  const Statistics own = endpoint.statistics();
  if (own.attached) return read_daemon(host);
  return {own.frames_sent, own.frames_retransmitted, 0, embedded_rails()};
}

dataplane::RailOffers offers_of(const perf::Rails& rails) {
  dataplane::RailOffers offers{};
  for (std::size_t at = 0; at < rails.size() && rails[at].ip != 0; ++at) {
    offers[at] = {.ip = Ipv4{rails[at].ip},
                  .prefix = static_cast<std::uint8_t>(rails[at].prefix),
                  .network = static_cast<std::uint8_t>(rails[at].network),
                  .frame_size = hw::min_frame_size};
  }
  return offers;
}

perf::Partners pair_as_engines_do(const perf::Rails& ours, const perf::Rails& theirs) {
  return dataplane::partner_rails(offers_of(ours), offers_of(theirs));
}

}  // namespace

const perf::Meter engine_meter{read_engine, pair_as_engines_do};

}  // namespace sluice::tools
