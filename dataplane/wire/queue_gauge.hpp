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
  }

  // The round trip that stood throughout the round, or `unknown`.
  Duration end_round() { return std::exchange(standing_, unknown); }

  [[nodiscard]] Duration lowest() const { return lowest_; }
  // The round trip with nothing of ours queued. There must have been a sample.
  [[nodiscard]] Duration unloaded() const { return lowest_ + excused_; }

  // Delay that stayed when we had backed off is a longer route, or a slow link's time to send a frame.
  void excuse(Duration standing) { excused_ = standing - lowest_; }
  void excuse_at_most(Duration standing) { excused_ = std::min(excused_, standing - lowest_); }

 private:
  Duration lowest_ = unknown;
  Duration standing_ = unknown;
  Duration excused_{};
};

}  // namespace sluice::dataplane
