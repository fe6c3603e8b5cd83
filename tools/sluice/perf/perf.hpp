// `sluice perf`: measures traffic between processes, through the public API alone.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sluice/endpoint.hpp"

namespace sluice::perf {

inline constexpr const char* test_names = "latency, rate, bandwidth, put, get or atomic";

inline constexpr std::size_t most_rails = 8;

// It crosses the wire.
struct Rail {
  std::uint32_t megabits_per_second = 0;  // 0 where the device does not say
  std::uint32_t ip = 0;                   // 0 for no rail
  std::uint32_t prefix = 0;
  std::uint32_t network = 0;  // only rails on one kind of network talk
};
using Rails = std::array<Rail, most_rails>;

// For each of our rails, the one of theirs that it talks to.
using Partners = std::array<std::optional<std::size_t>, most_rails>;

// What an endpoint's engine has done, which behind a daemon the API does not say.
struct EngineReading {
  std::uint64_t frames = 0;  // sent
  std::uint64_t retransmitted = 0;
  double daemon_seconds = 0;  // spent in polls that found work
  Rails rails{};
};

// Any thread.
struct Meter {
  // For the traffic with `host`, or for all if that is empty.
  EngineReading (*read)(const Endpoint& endpoint, const std::string& host);
  Partners (*pair)(const Rails& ours, const Rails& theirs);
};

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
  bool in_turn = false;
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
