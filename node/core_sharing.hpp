// When a polling thread that shares its core should not yield it. That thread owns it.
#pragma once

#include <algorithm>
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

}  // namespace sluice::node
