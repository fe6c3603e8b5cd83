// Reads the queue on a path from its round trips. Only the least of each round counts, since a queue that
// stands delays every frame, and noise does not.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "core/time.hpp"

namespace sluice::dataplane {

class QueueGauge {
 public:
  static constexpr Duration unknown = Duration::max();

  void sample(Duration round_trip) {
    lowest_ = std::min(lowest_, round_trip);
    standing_ = std::min(standing_, round_trip);
    if (round_trip == unknown) return;
    highest_ = std::max(highest_, round_trip);
    near_highest_ = highest_ - round_trip <= (highest_ - lowest_) / 4;
  }

  // A buffer overflows at the longest round trip that it can cause, and other losses come at any.
  void lost() {
    overflows_ = static_cast<std::uint8_t>(near_highest_ ? std::min(overflows_ + 1, 2 * sure)
                                                         : std::max(overflows_ - 1, 0));
  }
  // The longest queue that the path has room for, or `unknown`.
  [[nodiscard]] Duration room() const { return overflows_ >= sure ? highest_ - lowest_ : unknown; }

  // The round trip that stood throughout the round, or `unknown`.
  Duration end_round() {
    if (lull_rounds_ != 0 && standing_ != unknown) {
      went_with_lull_ = standing_ - lowest_ <= (highest_ - lowest_) / 4;
      lull_rounds_ = went_with_lull_ ? 0 : lull_rounds_ - 1;
    }
    return std::exchange(standing_, unknown);
  }

  void lull_began() {
    lull_rounds_ = rounds_to_see_lull;
    // A longest round trip that no overflow bears out may have been a host's pause.
    if (overflows_ < sure && highest_ > lowest_) highest_ -= (highest_ - lowest_) / 4;
  }
  // It is our own kind that overflows the buffer, since the queue goes when they pause.
  [[nodiscard]] bool crowded() const { return overflows_ >= sure && went_with_lull_; }

  [[nodiscard]] Duration lowest() const { return lowest_; }
  // The round trip with nothing of ours queued. There must have been a sample.
  [[nodiscard]] Duration unloaded() const { return lowest_ + excused_; }

  // Delay that stayed when we had backed off is a longer route, or a slow link's time to send a frame.
  void excuse(Duration standing) { excused_ = standing - lowest_; }
  void excuse_at_most(Duration standing) { excused_ = std::min(excused_, standing - lowest_); }

 private:
  static constexpr int sure = 2;
  static constexpr std::uint8_t rounds_to_see_lull = 3;

  Duration lowest_ = unknown;
  Duration standing_ = unknown;
  Duration excused_{};
  Duration highest_{};
  std::uint8_t overflows_ = 0;
  std::uint8_t lull_rounds_ = 0;  // left in which it may show
  bool near_highest_ = false;
  bool went_with_lull_ = true;
};

}  // namespace sluice::dataplane
