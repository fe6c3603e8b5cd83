// A thread that computes keeps a yielded core for its whole time slice, but is preempted by one that wakes.
// Beside it, sleeping answers in microseconds and yielding in milliseconds.
#pragma once

#include <bit>
#include <cstdint>

#include "core/time.hpp"

namespace sluice {

class HogWatch {
 public:
  void yielded(Instant from, Instant to) {
    const bool kept = to - from > long_turn;
    long_turns_ = static_cast<std::uint16_t>(long_turns_ << 1U | (kept ? 1U : 0U));
    if (kept && std::popcount(long_turns_) >= proof) until_ = to + until_next_trial;
  }

  [[nodiscard]] bool hogged(Instant now) const { return now < until_; }

 private:
  static constexpr Duration long_turn = std::chrono::microseconds(500);
  static constexpr Duration until_next_trial = std::chrono::milliseconds(100);
  static constexpr int proof = 3;  // fewer may be housekeeping

  std::uint16_t long_turns_ = 0;  // a bit for each recent yield
  Instant until_{};
};

}  // namespace sluice
