#include "core/idler.hpp"

#include <sched.h>
#include <sys/resource.h>

#include <utility>

namespace sluice {
namespace {

// Two context switches take longer than this. On some machines, so does a yield that nobody takes.
constexpr Duration slow_turn{1000};
constexpr std::uint32_t slow_turns_between_checks = 8;

constexpr Duration between_trials = std::chrono::microseconds(20);

long context_switches() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nivcsw;  // NOLINT(*-union-access)
}

}  // namespace

Duration Idler::yield() {
  const Instant before = Clock::now();
  idle_polls_ = 0;
  if (idle_since_ == Instant{}) {
    idle_since_ = before;
    next_trial_ = before + between_trials;
  }
  if (!core_is_shared() && before < next_trial_) return before - idle_since_;
  sched_yield();
  const Instant now = Clock::now();
  note_turn(now - before);
  hogs_.yielded(before, now);
  next_trial_ = now + between_trials;
  return now - idle_since_;
}

void Idler::note_turn(Duration took) {
  const bool slow = took > slow_turn;
  if (slow && (!core_is_shared() || ++slow_turns_ % slow_turns_between_checks == 0)) {
    const long switches = context_switches();
    if (std::exchange(switches_, switches) == switches) {
      recent_turns_ = 0;
      return;
    }
  }
  recent_turns_ = recent_turns_ << 1U | (slow ? 1U : 0U);
}

}  // namespace sluice
