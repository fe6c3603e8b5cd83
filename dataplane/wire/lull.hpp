// Now and then, all who send to one receiver pause for a moment, in step with its clock. The queue empties,
// and a sender that began behind it learns the true round trip; it would otherwise take more than its share
// for ever. Each sends one small frame in the middle of the pause, and so times it before any other resumes.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

#include "core/time.hpp"

namespace sluice::dataplane {

class Lull {
 public:
  // Such a round trip is likely to be distance or TCP's queue, where a long pause is dear.
  static constexpr Duration far = std::chrono::milliseconds(1);

  // The clock, as acknowledgements carry it. It is the time of day, so that receivers on different hosts
  // agree.
  static std::uint16_t tick_of(Instant now) {
    return static_cast<std::uint16_t>(now.time_since_epoch().count() >> tick_shift);
  }

  // Of the parts before and after that frame.
  static Duration draining(Duration round_trip) { return round_trip * 3 / 2; }
  static Duration timing(Duration round_trip) { return round_trip < far ? round_trip : Duration{}; }

  enum class Due : std::uint8_t { nothing, sounding, lull };

  // What begins now. Periods are powers of two, so senders with different round trips still meet.
  Due hear(std::uint16_t tick, Duration round_trip) {
    const int changed = std::exchange(tick_, tick) ^ tick;
    const auto passed = [&](int round_trips) {
      const auto ticks = static_cast<std::uint64_t>(round_trips * round_trip.count()) >> tick_shift;
      return changed >> std::min(static_cast<int>(std::bit_width(ticks)), 15) != 0;
    };
    if (!passed(round_trips_between_soundings)) return Due::nothing;
    return passed(hurried(round_trip) ? hurried_round_trips_between : round_trips_between) ? Due::lull
                                                                                           : Due::sounding;
  }

  // The path is busy, and pauses.
  void join(Duration round_trip) {
    if (hurried(round_trip)) ++hurried_lulls_;
  }

 private:
  static constexpr int tick_shift = 17;  // 131 µs
  static constexpr int round_trips_between = 128;
  static constexpr int round_trips_between_soundings = 4;
  static constexpr int hurried_round_trips_between = 8;
  static constexpr std::uint8_t most_hurried_lulls = 16;

  // Each newcomer adds its queue to the one that it took for the route, so they must learn soon. A shorter
  // round trip hides little.
  [[nodiscard]] bool hurried(Duration round_trip) const {
    return hurried_lulls_ < most_hurried_lulls && round_trip > std::chrono::microseconds(80) &&
           round_trip < far;
  }

  std::uint16_t tick_ = 0;
  std::uint8_t hurried_lulls_ = 0;
};

}  // namespace sluice::dataplane
