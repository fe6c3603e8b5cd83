// How soon the assist stands in for an application that stops calling. The endpoint's lock guards it, but
// the assist may read the three times without.
#pragma once

#include <atomic>

#include "core/time.hpp"

namespace sluice::client {

// An application that polls tends the endpoint now and then, and puts the assist's alarm off. When the alarm
// rings, the assist asks for a sign of life, and stands in if none comes: all within a millisecond.
//
// It waits longer on a crowded core, where each wake-up is taken from another's work. It also does while the
// endpoint coasts, which is after a long run of calls that gave the assist nothing to finish: moving a near
// alarm reprograms the processor's timer, which takes over 10 µs in a virtual machine.
class Patience {
 public:
  struct Scene {
    bool crowded = false;
    bool holds_frames = false;  // which only this process can send
    bool needs_assist = false;  // it has work that the assist would finish, or had to be asked
  };

  void tended(Instant now, Scene scene) {
    const bool paused = now - last_.exchange(now, std::memory_order_relaxed) > pause;
    if (paused || scene.needs_assist || scene.holds_frames) run_began_ = now;
    coasting_ = now - run_began_ > long_run;
    relaxed_.store(coasting_ || (scene.crowded && !scene.holds_frames), std::memory_order_relaxed);
  }

  // If so, tend as soon as there is work that the assist would finish.
  [[nodiscard]] bool coasting() const { return coasting_; }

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
  bool coasting_ = false;
  Instant run_began_{};
};

}  // namespace sluice::client
