// `sluice perf`: measures traffic between two processes, through the public API alone. One thread.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace sluice::perf {

inline constexpr const char* test_names = "latency, rate, bandwidth, put, get or atomic";

struct ListenerSettings {
  std::optional<std::uint16_t> port;
};

struct ClientSettings {
  std::string host;  // HOST[:PORT]
  std::string test;
  std::optional<std::uint64_t> size;
  std::optional<std::uint64_t> window;
  double seconds = 2;
  bool verify = false;
  bool ordinary_memory = false;
  bool json = false;
};

// Both throw Error. The first returns at SIGINT or SIGTERM, and the second once it has printed a clean
// result.
void run_listener(const ListenerSettings& settings);
void run_client(const ClientSettings& settings);

}  // namespace sluice::perf
