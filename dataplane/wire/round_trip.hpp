// A path's round-trip estimate and the timers that follow from it (RFC 9002, at cluster scale).
#pragma once

#include <algorithm>
#include <chrono>

#include "core/time.hpp"

namespace sluice::dataplane {

// How long an acknowledgement may wait for a frame to ride on.
inline constexpr Duration max_ack_delay = std::chrono::microseconds(50);

class RoundTrip {
 public:
  // `delay` is how long the peer says that it held the acknowledgement.
  void sample(Duration measured, Duration delay) {
    // A host that was descheduled must not leave the timers slow for long afterwards.
    if (sampled_) measured = std::min(measured, 4 * smoothed_ + std::chrono::milliseconds(1));
    latest_ = measured;
    const Duration credible = std::min(delay, max_ack_delay);
    const Duration net = measured > credible ? measured - credible : measured;
    if (!sampled_) {
      smoothed_ = net;
      variation_ = net / 2;
      sampled_ = true;
    }
    variation_ += (std::chrono::abs(smoothed_ - net) - variation_) / 4;
    smoothed_ += (net - smoothed_) / 8;
  }

  [[nodiscard]] Duration smoothed() const { return smoothed_; }
  // As `smoothed`, but quick to fall.
  [[nodiscard]] Duration hopeful() const { return std::min(smoothed_, latest_); }

  // A frame is lost when a later one was acknowledged and it is this old.
  [[nodiscard]] Duration loss_delay() const {
    return std::max(std::max(smoothed_, latest_) * 9 / 8, granularity);
  }

  // How long without any acknowledgement before a probe is sent.
  [[nodiscard]] Duration probe_delay() const {
    return smoothed_ + std::max(4 * variation_, granularity) + max_ack_delay;
  }

 private:
  static constexpr Duration granularity = std::chrono::microseconds(20);

  Duration smoothed_ = std::chrono::microseconds(300);
  Duration variation_ = smoothed_ / 2;
  Duration latest_{};
  bool sampled_ = false;
};

}  // namespace sluice::dataplane
