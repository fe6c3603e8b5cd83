// What a polling thread does when it finds no work. One thread at a time.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "core/hog_watch.hpp"
#include "core/time.hpp"

namespace sluice {

// Spins while it has the core to itself, and yields at every idle poll while it does not. It learns
// which by yielding now and then, and seeing whether another thread took the turn.
class Idler {
 public:
  void worked() {
    idle_polls_ = 0;
    idle_since_ = {};
    grace_ = first_grace;
  }

  // Counts an idle poll. True when the caller should call `yield`.
  [[nodiscard]] bool due() { return ++idle_polls_ >= (core_is_shared() ? 1 : polls_between_yields); }

  // The same, for a poll that returns to a caller who may have work of its own, as after MPI_Test. A yield
  // for each would cost that caller a round of every process on the core, so yields that bring nothing
  // grow rarer, until the polls between two cost about one context switch.
  [[nodiscard]] bool due_between_calls() {
    if (++idle_polls_ < (core_is_shared() ? grace_ : polls_between_yields)) return false;
    grace_ = std::min(2 * grace_, longest_grace);
    return true;
  }

  // Returns how long there has been no work, so that the caller can decide to sleep. With the core to itself,
  // it spares a short wait the system call.
  Duration yield();

  // Beside a thread that computes, where the caller should sleep rather than yield.
  [[nodiscard]] bool core_is_hogged(Instant now) const { return hogs_.hogged(now); }
  [[nodiscard]] bool core_is_shared() const { return recent_turns_ != 0; }
  // Shared at nearly every turn of late, and not just with a thread that woke for a moment.
  [[nodiscard]] bool core_is_crowded() const { return std::popcount(recent_turns_) > 8; }

 private:
  static constexpr std::uint32_t polls_between_yields = 256;
  static constexpr std::uint32_t first_grace = 2;
  static constexpr std::uint32_t longest_grace = 16;

  void note_turn(Duration took);

  std::uint32_t idle_polls_ = 0;
  std::uint32_t grace_ = first_grace;
  // A bit for each yield, set if another thread took it. The scheduler hands many straight back even
  // when others wait, so one quick return proves little.
  std::uint32_t recent_turns_ = 0;
  std::uint32_t slow_turns_ = 0;
  long switches_ = 0;  // the kernel's count, when last asked
  Instant idle_since_{};
  Instant next_trial_{};
  HogWatch hogs_;
};

}  // namespace sluice
