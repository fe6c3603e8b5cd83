// What a polling thread does when it finds no work. One thread at a time.
#pragma once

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
  [[nodiscard]] bool due() { return ++idle_polls_ >= (shared_turns_ != 0 ? 1 : polls_between_yields); }

  // Returns how long there has been no work, so that the caller can decide to sleep.
  Duration yield();

  [[nodiscard]] bool core_is_shared() const { return shared_turns_ != 0; }

 private:
  static constexpr std::uint32_t polls_between_yields = 256;

  std::uint32_t idle_polls_ = 0;
  std::uint32_t shared_turns_ = 0;
  Instant idle_since_{};
};

}  // namespace sluice
