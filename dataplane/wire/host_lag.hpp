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

  // Passes that find nothing are quick, and say nothing about those that do.
  void pass_begins(Instant now) {
    if (now > last_pass_) {
      const Duration took = std::min(now - last_pass_, longest);
      if (worked_ || took > lag_) lag_ += (took - lag_) / (took > lag_ ? 2 : 16);
    }
    last_pass_ = now;
  }
  void pass_ends(bool worked) { worked_ = worked; }

  // Sleep keeps no frame waiting, since a frame ends it.
  void may_sleep() { last_pass_ = never; }

 private:
  static constexpr Duration longest = std::chrono::milliseconds(2);

  Duration lag_{};
  Instant last_pass_ = never;
  bool worked_ = false;
};

}  // namespace sluice::dataplane
