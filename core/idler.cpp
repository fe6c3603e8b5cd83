#include "core/idler.hpp"

#include <sched.h>

namespace sluice {
namespace {

// A yield that nobody takes returns in a few hundred nanoseconds; two context switches take longer.
constexpr Duration handed_over{1500};

}  // namespace

Duration Idler::yield() {
  const Instant before = Clock::now();
  sched_yield();
  const Instant now = Clock::now();
  recent_turns_ = recent_turns_ << 1U | (now - before > handed_over ? 1U : 0U);
  hogs_.yielded(before, now);
  idle_polls_ = 0;
  if (idle_since_ == Instant{}) idle_since_ = before;
  return now - idle_since_;
}

}  // namespace sluice
