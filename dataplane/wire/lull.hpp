// Now and then, all who send to one receiver pause for a moment, in step with its clock. The queue empties,
// and a sender that began behind it learns the true round trip; it would otherwise take more than its share
// for ever.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

#include "core/time.hpp"

namespace sluice::dataplane {

class Lull {
 public:
  // The clock, as acknowledgements carry it.
  static std::uint16_t tick_of(Instant now) {
    return static_cast<std::uint16_t>(now.time_since_epoch().count() >> tick_shift);
  }

  static Duration length(Duration round_trip) { return round_trip * 3 / 2; }

  // Whether one begins. Periods are powers of two, so senders with different round trips still meet.
  bool hear(std::uint16_t tick, Duration round_trip) {
    const auto ticks = static_cast<std::uint64_t>(round_trips_between * round_trip.count()) >> tick_shift;
    const auto period_bits = std::min(static_cast<int>(std::bit_width(ticks)), 15);
    return (std::exchange(tick_, tick) ^ tick) >> period_bits != 0;
  }

 private:
  static constexpr int tick_shift = 17;  // 131 µs
  static constexpr int round_trips_between = 128;

  std::uint16_t tick_ = 0;
};

}  // namespace sluice::dataplane
