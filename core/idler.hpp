// What a polling thread does when it finds no work. One thread at a time.
#pragma once

#include <bit>
#include <cstdint>

#include "core/time.hpp"

namespace sluice {

// Spins while it has the core to itself, and yields at every idle poll while it does not. It learns
// which by yielding now and then, and timing that.
class Idler {
 public:
  void worked() {
    idle_polls_ = 0;
    idle_since_ = {};
  }

  // Counts an idle poll. True when the caller should call `yield`.
  [[nodiscard]] bool due() { return ++idle_polls_ >= (core_is_shared() ? 1 : polls_between_yields); }

  // Returns how long there has been no work, so that the caller can decide to sleep.
  Duration yield();

  [[nodiscard]] bool core_is_shared() const { return recent_turns_ != 0; }
  // Shared at nearly every turn of late, and not just with a thread that woke for a moment.
  [[nodiscard]] bool core_is_crowded() const { return std::popcount(recent_turns_) > 8; }

 private:
  static constexpr std::uint32_t polls_between_yields = 256;

  std::uint32_t idle_polls_ = 0;
  // A bit for each yield, set if another thread took it. The scheduler hands many straight back even
  // when others wait, so one quick return proves little.
  std::uint32_t recent_turns_ = 0;
  Instant idle_since_{};
};

}  // namespace sluice
