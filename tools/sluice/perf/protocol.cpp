#include "tools/sluice/perf/protocol.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "sluice/status.hpp"

namespace sluice::perf {
namespace {

constexpr double max_seconds = 86400;

[[noreturn]] void refuse(const std::string& reason) { throw Error(Errc::invalid_argument, reason); }

Access access_of(std::string_view test) {
  if (test == "put") return Access::put;
  if (test == "get") return Access::get;
  if (test == "atomic") return Access::atomic;
  if (test == "latency" || test == "rate" || test == "bandwidth") return Access::none;
  refuse(fmt::format("--test {} does not exist; choose {}", test, test_names));
}

// Enough to fill a link, and little enough to stay in cache.
std::uint64_t default_window(std::uint64_t size) {
  if (size > max_bytes_in_flight / 2) return 1;
  return std::clamp<std::uint64_t>((4 << 20) / std::max<std::uint64_t>(size, 1), 2, 1024);
}

}  // namespace

Plan make_plan(const ClientSettings& settings) {
  const bool sensible_time = settings.seconds > 0 && settings.seconds <= max_seconds;  // and not NaN
  if (!sensible_time) refuse(fmt::format("--seconds must be above 0 and at most {}", max_seconds));
  if (settings.host.find('/') != std::string::npos) {
    refuse(fmt::format("'{}' is not HOST[:PORT]; leave out the slash and what follows", settings.host));
  }
  Plan plan;
  plan.echo = settings.test == "latency" ? 1 : 0;
  plan.verify = settings.verify ? 1 : 0;
  plan.ordinary_memory = settings.ordinary_memory ? 1 : 0;
  plan.access = access_of(settings.test);
  plan.size = settings.size.value_or(settings.test == "bandwidth" ? 1 << 20 : 8);
  const bool one_at_a_time = plan.echo != 0 || plan.access == Access::atomic;
  plan.window = settings.window.value_or(one_at_a_time ? 1 : default_window(plan.size));
  plan.seed = std::random_device{}();
  check_plan(plan);
  return plan;
}

void check_plan(const Plan& plan) {
  if (plan.version != Plan::current_version || plan.access > Access::atomic) {
    refuse("the two ends differ in version; run the same at both");
  }
  if (plan.access == Access::atomic && plan.size != 4 && plan.size != 8)
    refuse("an atomic's --size is 4 or 8");
  if (plan.size > max_bytes_in_flight) {
    refuse(fmt::format("--size must be from 0 to {} GiB", max_bytes_in_flight >> 30));
  }
  if (plan.window == 0 || plan.window > max_window) {
    refuse(fmt::format("--window must be from 1 to {}", max_window));
  }
  if (plan.echo != 0 && plan.window != 1) refuse("latency has one message in flight; leave out --window");
  if (plan.size * plan.window > max_bytes_in_flight) {
    refuse(
        fmt::format("--size times --window is above {} GiB; lower one of them", max_bytes_in_flight >> 30));
  }
}

}  // namespace sluice::perf
