// How long this host takes to come round again while it has work. Frames wait that long on their way in and
// out, whatever the network does, so congestion control must not take it for a queue.
#pragma once

#include <algorithm>
#include <chrono>

#include "core/time.hpp"

namespace sluice::dataplane {

class HostLag {
 public:
  [[nodiscard]] Duration get() const { return lag_; }

  void pass_begins(Instant now) {
    if (busy_since_ == never) return;
    const Duration took = std::clamp(now - busy_since_, Duration::zero(), longest);
    lag_ += (took - lag_) / (took > lag_ ? 2 : 16);
    busy_since_ = never;
  }

  // After a pass that found nothing, the host may sleep; but then a frame wakes it.
  void pass_worked(Instant began) { busy_since_ = began; }

 private:
  static constexpr Duration longest = std::chrono::milliseconds(2);

  Duration lag_{};
  Instant busy_since_ = never;
};

}  // namespace sluice::dataplane
