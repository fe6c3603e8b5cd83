// When a polling thread that shares its core should not yield it. That thread owns these.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "core/time.hpp"

namespace sluice::node {

// A client that has sent and then yielded is usually waiting for an answer. To hand the core back before
// that has come only puts two context switches in its way. But whoever is to answer may need this very
// core, so each vigil that ends in nothing doubles the number that are skipped.
class Vigil {
 public:
  void clients_spoke(Instant now) {
    if (until_ != Instant{}) return;
    if (to_skip_ == 0) {
      until_ = now + length;
    } else {
      --to_skip_;
    }
  }

  void clients_were_answered() {
    if (until_ != Instant{}) penalty_ /= 2;
    until_ = {};
  }

  [[nodiscard]] bool holds(Instant now) {
    if (until_ == Instant{}) return false;
    if (now < until_) return true;
    until_ = {};
    to_skip_ = penalty_;
    penalty_ = std::min(2 * penalty_ + 1, most_skipped);
    return false;
  }

 private:
  static constexpr Duration length = std::chrono::microseconds(40);
  static constexpr std::uint32_t most_skipped = 255;

  Instant until_{};  // zero between vigils
  std::uint32_t to_skip_ = 0;
  std::uint32_t penalty_ = 0;
};

// A thread that computes keeps a yielded core for its whole time slice, but is preempted by one that wakes.
// Beside it, sleeping answers in microseconds and yielding in milliseconds.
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

}  // namespace sluice::node
