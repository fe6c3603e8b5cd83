// What a client and the listener say to each other.
//
//   client                          listener
//   Plan                      ->
//                             <-    perhaps the address of another endpoint, which the client then greets
//                             <-    verdict: empty when it is ready, or why it refuses
//   data ...                  ->
//                             <-    each one's echo (latency), or now and then a Tally (the other tests)
//   data with an immediate    ->    this marks the end, and is not counted
//                             <-    the last Tally
//                             <-    Cost
//
// In a reverse stream the client answers the verdict with one of its own, and data and tallies change sides.
// In a one-sided test the listener exposes its slots, with the seed as their key, and the only data is the
// end mark.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "sluice/types.hpp"
#include "tools/sluice/perf/perf.hpp"

namespace sluice::perf {

inline constexpr std::string_view service_name = "sluice-perf";

inline constexpr Tag plan_tag{1};
inline constexpr Tag verdict_tag{2};
inline constexpr Tag data_tag{3};
inline constexpr Tag tally_tag{4};
inline constexpr Tag cost_tag{5};
inline constexpr Tag redirect_tag{6};
inline constexpr Filter verdict_or_redirect{verdict_tag, ~std::uint64_t{4}};

inline constexpr std::size_t max_verdict_size = 256;
inline constexpr std::uint64_t max_window = 1 << 20;
inline constexpr std::uint64_t max_bytes_in_flight = std::uint64_t{8} << 30;

// A stream is acknowledged this often in each window, so the sender hears before it runs dry.
inline constexpr std::uint64_t tallies_per_window = 4;

enum class Access : std::uint8_t { none, put, get, atomic };

// Flags are whole bytes and words, because any value may arrive.
struct Plan {
  static constexpr std::uint32_t current_version = 4;

  std::uint32_t version = current_version;
  std::uint8_t echo = 0;
  std::uint8_t verify = 0;
  std::uint8_t ordinary_memory = 0;
  Access access = Access::none;
  std::uint64_t size = 0;
  std::uint64_t window = 1;
  std::uint64_t seed = 0;  // of the pattern, so that one run's messages cannot pass for another's
  double seconds = 2;
  double load = 0;  // messages a second; 0 is as many as will go
  std::uint32_t reverse = 0;
  std::uint32_t in_company = 0;  // of other streams that wait for it, so it cannot wait for them
};

// What has reached the listener so far.
struct Tally {
  std::uint64_t messages = 0;
  std::uint64_t errors = 0;  // messages among those with a wrong length or a wrong byte
  std::uint64_t last = 0;
};

// What a test cost one end.
struct Cost {
  std::uint64_t frames = 0;
  std::uint64_t retransmitted = 0;
  double cpu_seconds = 0;    // of the whole process, and of its daemon's polls that found work
  std::uint64_t shared = 0;  // the frames are a daemon's, so other streams count the same ones
  std::uint64_t errors = 0;
  Rails rails{};
};

// These throw Error, in terms of the client's flags. There is a plan for each size.
[[noreturn]] void refuse(const std::string& reason);
std::vector<Plan> make_plans(const ClientSettings& settings);
void check_plan(const Plan& plan);

}  // namespace sluice::perf
