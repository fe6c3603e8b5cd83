// Spreads a window over the round trip. It is also what lets a window be smaller than one frame.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "core/time.hpp"

namespace sluice::dataplane {

class Pacer {
 public:
  [[nodiscard]] bool allows(Instant now) const { return next_ <= now; }
  [[nodiscard]] bool paused(Instant now) const { return now < resume_; }
  [[nodiscard]] bool between_pauses(Instant now) const { return paused(now) && allows(now); }
  // When there will be a batch worth waking for.
  [[nodiscard]] Instant next_batch() const { return next_ + slack_ / 2; }

  void set_rate(float bytes, Duration round_trip, Duration host_lag) {
    ns_per_byte_ = static_cast<float>(round_trip.count()) / bytes;
    slack_ = std::max(std::min(round_trip / 8, most_slack), least_slack + 4 * host_lag);
  }

  // One frame may leave between the two pauses.
  void pause(Duration first, Duration second, Instant now) {
    next_ = now + first;
    resume_ = next_ + second;
  }

  void sent(std::uint32_t bytes, Instant now) {
    // What passes without leave is small, and a debt for it would hold up bulk long after.
    if (!allows(now)) return;
    // From a half to one and a half times the gap, or senders with equal windows fall into step and collide.
    noise_ = noise_ * 1664525 + 1013904223 + static_cast<std::uint32_t>(now.time_since_epoch().count());
    const float stretch = 0.5F + static_cast<float>(noise_) * 0x1p-32F;
    const Duration takes{static_cast<std::int64_t>(static_cast<float>(bytes) * ns_per_byte_ * stretch)};
    next_ = std::max(std::max(next_, now - slack_) + takes, resume_);
  }

 private:
  static constexpr Duration least_slack = std::chrono::microseconds(2);
  // A longer batch could overflow a short queue by itself.
  static constexpr Duration most_slack = std::chrono::microseconds(250);

  Instant next_{};
  Instant resume_{};  // the end of the second pause
  Duration slack_{};  // unused time that is kept, so that a host which comes late can send a batch
  float ns_per_byte_ = 0;
  std::uint32_t noise_ = 0;
};

}  // namespace sluice::dataplane
