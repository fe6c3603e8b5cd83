#include "dataplane/tx/striping.hpp"

#include <algorithm>

#include "dataplane/wire/turns.hpp"

namespace sluice::dataplane {
namespace {

// Speeds are rough, and a path that is given a little too much gets to show that it is faster.
constexpr float benefit_of_doubt = 1.25F;

float round_trip_ns(const Path& path) { return static_cast<float>(path.window.lowest_round_trip().count()); }

}  // namespace

std::uint32_t stripe_limit(const State& state, const Connection& connection, const Path& path) {
  const float speed = path.window.speed();
  if (speed == 0) return no_limit;
  const std::uint64_t waiting = turns::bulk_waiting(state, connection);
  auto limit = static_cast<float>(1U << 31U);
  bool outrun = false;
  for (const std::uint32_t index : connection.paths()) {
    const Path& other = state.paths.at(index);
    if (!other.up() || other.probes != 0 || other.window.speed() <= speed) continue;
    const float alone_ns = static_cast<float>(other.window.in_flight() + waiting) / other.window.speed();
    const float allowed_ns = benefit_of_doubt * std::max(alone_ns, round_trip_ns(other));
    limit = std::min(limit, round_trip_ns(path) > allowed_ns ? 0 : allowed_ns * speed);
    outrun = true;
  }
  return outrun ? static_cast<std::uint32_t>(limit) : no_limit;
}

}  // namespace sluice::dataplane
