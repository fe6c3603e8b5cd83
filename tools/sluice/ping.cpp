// A probe is a lookup of a name that every engine answers at once, so the far end needs no listener.
#include "tools/sluice/ping.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "core/net_address.hpp"
#include "dataplane/wire/control.hpp"
#include "sluice/endpoint.hpp"
#include "tools/sluice/pace.hpp"

namespace sluice::tools {
namespace {

// The round trip in microseconds, or nothing if no answer came.
std::optional<double> probe(Endpoint& endpoint, const std::string& where) {
  const Instant start = Clock::now();
  try {
    endpoint.resolve(where);
  } catch (const Error& error) {
    if (error.code() == Errc::peer_unreachable) return std::nullopt;
    if (error.code() != Errc::name_not_found && error.code() != Errc::wrong_token) throw;
  }
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

void summarise(const std::string& node, std::uint64_t sent, std::vector<double> times, bool json) {
  std::ranges::sort(times);
  if (json) {
    const auto at = [&](std::size_t index) {
      return times.empty() ? nlohmann::ordered_json() : nlohmann::ordered_json(times[index]);
    };
    const nlohmann::ordered_json object{{"address", node},
                                        {"sent", sent},
                                        {"answered", times.size()},
                                        {"min_us", at(0)},
                                        {"median_us", at(times.size() / 2)},
                                        {"max_us", at(times.size() - 1)}};
    fmt::print("{}\n", object.dump());
  } else if (!times.empty()) {
    fmt::print("{} of {} answered; round trip min {:.0f}, median {:.0f}, max {:.0f} us\n", times.size(), sent,
               times.front(), times[times.size() / 2], times.back());
  }
}

}  // namespace

void run_ping(const PingSettings& settings) {
  const NetAddress address = resolve_host(settings.host, default_port);
  const std::string node = to_string(address);
  Endpoint endpoint(
      {.timeout = std::chrono::ceil<std::chrono::milliseconds>(from_seconds(settings.timeout))});
  StopSignal::watch();

  std::vector<double> times;
  std::uint64_t sent = 0;
  for (Instant next = Clock::now(); (settings.count == 0 || sent < settings.count) && sleep_until(next);) {
    next = Clock::now() + from_seconds(settings.interval);
    const std::optional<double> time = probe(endpoint, fmt::format("{}/{}", node, dataplane::ping_name));
    ++sent;
    if (time) times.push_back(*time);
    if (settings.json) continue;
    fmt::print("{}: probe {} {}\n", node, sent,
               time ? fmt::format("answered in {:.0f} us", *time) : "got no answer");
    std::fflush(stdout);
  }
  summarise(node, sent, times, settings.json);
  if (times.empty()) {
    fail(Errc::peer_unreachable,
         "nothing answers at {}; check that sluiced runs there, that both have the same key, that HOST:PORT "
         "names any other port, and that UDP "
         "port {} "
         "is open (`sluice doctor` on that host)",
         node, address.port);
  }
}

}  // namespace sluice::tools
