// Spares a caller that polls between pieces of its own work, as with MPI_Test, a system call at every poll.
// Once the engine has had nothing to do for a while it is polled at short intervals, which adds about 3% to
// such a wait.
#pragma once

#include <utility>

#include "core/time.hpp"

namespace sluice::node {

class PollPace {
 public:
  // There was work, or there may be.
  void stir() { stirred_ = true; }

  // True if the caller should poll now.
  [[nodiscard]] bool due(Instant now) {
    if (std::exchange(stirred_, false)) quiet_from_ = now + patience;
    if (now >= quiet_from_ && now < last_poll_ + interval) return false;
    last_poll_ = now;
    return true;
  }

 private:
  static constexpr Duration patience = std::chrono::microseconds(32);
  static constexpr Duration interval = std::chrono::microseconds(2);

  bool stirred_ = true;
  Instant quiet_from_{};
  Instant last_poll_{};
};

}  // namespace sluice::node
