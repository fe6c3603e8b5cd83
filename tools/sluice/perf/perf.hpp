// `sluice perf`: measures traffic between processes, through the public API alone.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sluice/endpoint.hpp"

namespace sluice::perf {

inline constexpr const char* test_names = "latency, rate, bandwidth, put, get or atomic";

// What an endpoint's engine has done, which behind a daemon the API does not say.
struct EngineReading {
  std::uint64_t frames = 0;  // sent
  std::uint64_t retransmitted = 0;
  double daemon_seconds = 0;  // spent in polls that found work
  double line_rate = 0;       // in bits a second; 0 if unknown
};

// For the traffic with `host`, or for all if that is empty. Any thread.
using Meter = std::function<EngineReading(const Endpoint& endpoint, const std::string& host)>;

struct ListenerSettings {
  std::optional<std::uint16_t> port;
};

// The strings are as the user wrote them.
struct ClientSettings {
  std::vector<std::string> hosts;  // each HOST[:PORT]
  std::string test;
  std::optional<std::string> sizes;
  std::optional<std::uint64_t> window;
  double seconds = 2;
  std::uint32_t streams = 1;
  bool both = false;
  std::optional<std::string> load;
  bool verify = false;
  bool ordinary_memory = false;

  std::optional<std::string> line_rate;
  std::optional<std::string> min_rate;
  std::optional<double> max_p50_us;
  std::optional<double> max_p999_us;
  std::optional<double> max_resent_percent;

  bool progress = false;
  bool json = false;
  bool csv = false;
};

// Both throw Error. The first returns at SIGINT or SIGTERM, and the second once it has printed results that
// are clean and meet their thresholds.
void run_listener(const ListenerSettings& settings, const Meter& meter);
void run_client(const ClientSettings& settings, const Meter& meter);

}  // namespace sluice::perf
