// How soon the assist stands in for an application that stops calling. The endpoint's lock guards it, but
// the assist may read `ask_after` and `time_to_answer` without.
#pragma once

#include <atomic>

#include "core/time.hpp"

namespace sluice::client {

// An application that polls tends the endpoint now and then, and puts the assist's alarm off. When the alarm
// rings, the assist asks for a sign of life, and stands in if none comes: all within a millisecond.
//
// Moving an alarm that near reprograms the processor's timer, which takes over 10 µs in a virtual machine,
// and on a crowded core each wake-up is taken from another's work. So the assist waits longer there, and
// after the application has called without a pause for ten times what that wait could cost it.
class Patience {
 public:
  // `urgent` says that others could be kept waiting for what only this process can send.
  void tended(Instant now, bool crowded, bool urgent) {
    if (now - last_.exchange(now, std::memory_order_relaxed) > pause) calling_since_ = now;
    relaxed_.store(!urgent && (crowded || now - calling_since_ > long_run), std::memory_order_relaxed);
  }

  [[nodiscard]] bool tending_is_due(Instant now) const {
    return now - last_.load(std::memory_order_relaxed) >= (relaxed() ? Micros(900) : Micros(500));
  }
  [[nodiscard]] Instant ask_at() const { return last_.load(std::memory_order_relaxed) + ask_after(); }
  [[nodiscard]] Duration ask_after() const { return relaxed() ? Micros(8000) : Micros(750); }
  [[nodiscard]] Duration time_to_answer() const { return relaxed() ? Micros(2000) : Micros(200); }

 private:
  using Micros = std::chrono::microseconds;
  static constexpr Duration pause = Micros(2000);
  static constexpr Duration long_run = Micros(100'000);

  [[nodiscard]] bool relaxed() const { return relaxed_.load(std::memory_order_relaxed); }

  // Relaxed throughout: they only say when to look next.
  std::atomic<Instant> last_{};
  std::atomic<bool> relaxed_{false};
  Instant calling_since_{};
};

}  // namespace sluice::client
