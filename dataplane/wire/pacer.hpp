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
  // When there will be a batch worth waking for.
  [[nodiscard]] Instant next_batch() const { return next_ + slack_ / 2; }

  void set_rate(float bytes, Duration round_trip, Duration host_lag) {
    ns_per_byte_ = static_cast<float>(round_trip.count()) / bytes;
    slack_ = std::max(round_trip / 8, least_slack + 4 * host_lag);
  }

  void sent(std::uint32_t bytes, Instant now) {
    const Duration takes{static_cast<std::int64_t>(static_cast<float>(bytes) * ns_per_byte_)};
    next_ = std::max(next_, now - slack_) + takes;
  }

 private:
  static constexpr Duration least_slack = std::chrono::microseconds(2);

  Instant next_{};
  Duration slack_{};  // unused time that is kept, so that a host which comes late can send a batch
  float ns_per_byte_ = 0;
};

}  // namespace sluice::dataplane
