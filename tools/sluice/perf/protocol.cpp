#include "tools/sluice/perf/protocol.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "sluice/status.hpp"
#include "tools/sluice/perf/amounts.hpp"

namespace sluice::perf {
namespace {

constexpr double max_seconds = 86400;
constexpr double max_load = 1e9;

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

double load_of_one_stream(const ClientSettings& settings, std::uint64_t size) {
  if (!settings.load) return 0;
  const Rate rate = parse_rate("--load", *settings.load);
  if (rate.unit == Rate::Unit::share || (rate.unit == Rate::Unit::bits && size == 0)) {
    refuse("give --load in messages a second, or in bits a second for messages that are not empty");
  }
  return rate.value / settings.streams / (rate.unit == Rate::Unit::bits ? 8 * static_cast<double>(size) : 1);
}

Plan make_plan(const ClientSettings& settings, std::uint64_t size) {
  Plan plan;
  plan.echo = settings.test == "latency" ? 1 : 0;
  plan.verify = settings.verify ? 1 : 0;
  plan.ordinary_memory = settings.ordinary_memory ? 1 : 0;
  plan.access = access_of(settings.test);
  plan.size = size;
  plan.seconds = settings.seconds;
  plan.load = load_of_one_stream(settings, size);
  const bool one_at_a_time = (plan.echo != 0 && plan.load == 0) || plan.access == Access::atomic;
  plan.window = settings.window.value_or(one_at_a_time ? 1 : default_window(size));
  plan.seed = std::random_device{}();
  plan.reverse = settings.both ? 1 : 0;
  plan.in_company =
      settings.both || settings.streams > 1 || (settings.hosts.size() > 1 && !settings.in_turn) ? 1 : 0;
  check_plan(plan);
  return plan;
}

}  // namespace

void refuse(const std::string& reason) { throw Error(Errc::invalid_argument, reason); }

std::vector<Plan> make_plans(const ClientSettings& settings) {
  for (const std::string& host : settings.hosts) {
    if (host.find('/') != std::string::npos) {
      refuse(fmt::format("'{}' is not HOST[:PORT]; leave out the slash and what follows", host));
    }
    if (std::ranges::count(settings.hosts, host) > 1)
      refuse(fmt::format("{} is named twice; use --streams", host));
  }
  std::vector<Plan> plans;
  for (const std::uint64_t size :
       parse_sizes(settings.sizes.value_or(settings.test == "bandwidth" ? "1M" : "8"))) {
    plans.push_back(make_plan(settings, size));
  }
  return plans;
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
  if (plan.echo != 0 && plan.load == 0 && plan.window != 1) {
    refuse("latency has one message in flight; leave out --window, or give a --load");
  }
  if (plan.echo != 0 && plan.window == max_window) refuse("--window is too large for latency");
  const bool sensible_time = plan.seconds > 0 && plan.seconds <= max_seconds;  // and not NaN
  if (!sensible_time) refuse(fmt::format("--seconds must be above 0 and at most {}", max_seconds));
  const bool sensible_load = plan.load == 0 || (plan.load >= 1 / max_seconds && plan.load <= max_load);
  if (!sensible_load) refuse("--load must be from a message a day to 1G a second");
  if (plan.access != Access::none && plan.load != 0) refuse("--load is for latency, rate and bandwidth");
  if (plan.reverse != 0 && (plan.echo != 0 || plan.access != Access::none))
    refuse("--both is for rate and bandwidth");
  if (plan.size * plan.window > max_bytes_in_flight) {
    refuse(
        fmt::format("--size times --window is above {} GiB; lower one of them", max_bytes_in_flight >> 30));
  }
}

}  // namespace sluice::perf
