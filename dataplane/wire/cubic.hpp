// How TCP grows its window (RFC 9438), for while a path shares a queue with it.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>

#include "core/time.hpp"

namespace sluice::dataplane {

// Windows are in frames.
class Cubic {
 public:
  // A little less than TCP keeps, since it loses more at a time.
  static constexpr float kept_on_loss = 0.6F;

  [[nodiscard]] bool has_lost() const { return peak_ != 0; }

  void lost(float window, Instant now) {
    peak_ = window;
    lost_at_ = now;
  }

  // The window for the next round.
  [[nodiscard]] float grown(float window, Instant now) const {
    constexpr float scale = 0.4F;
    const float past_plateau =
        std::chrono::duration<float>(now - lost_at_).count() - std::cbrt(peak_ * (1 - kept_on_loss) / scale);
    const float curve = peak_ + scale * past_plateau * past_plateau * past_plateau;
    return std::max(window + 0.5F, std::min(curve, 1.5F * window));
  }

 private:
  Instant lost_at_{};
  float peak_ = 0;
};

}  // namespace sluice::dataplane
