#include "core/idler.hpp"

#include <sched.h>

namespace sluice {
namespace {

// A yield that nobody takes returns in a few hundred nanoseconds; two context switches take longer.
constexpr Duration handed_over{1500};

// The scheduler hands many yields straight back even when others wait, so one quick return proves little.
constexpr std::uint32_t turns_to_forget = 32;

}  // namespace

Duration Idler::yield() {
  const Instant before = Clock::now();
  sched_yield();
  const Instant now = Clock::now();
  if (now - before > handed_over) {
    shared_turns_ = turns_to_forget;
  } else if (shared_turns_ != 0) {
    --shared_turns_;
  }
  idle_polls_ = 0;
  if (idle_since_ == Instant{}) idle_since_ = before;
  return now - idle_since_;
}

}  // namespace sluice
