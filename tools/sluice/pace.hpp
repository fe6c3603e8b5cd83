// For subcommands that go on until they are stopped.
#pragma once

#include <poll.h>

#include "core/time.hpp"
#include "tools/sluice/perf/stop.hpp"

namespace sluice::tools {

using perf::StopSignal;

inline Duration from_seconds(double seconds) {
  return std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
}

// False if SIGINT or SIGTERM came first.
inline bool sleep_until(Instant end) {
  constexpr Duration nap = std::chrono::milliseconds{100};  // the signal may go to another thread
  for (Instant now = Clock::now(); now < end && !StopSignal::raised(); now = Clock::now()) {
    const timespec limit = to_timespec(std::min(end - now, nap));
    ppoll(nullptr, 0, &limit, nullptr);
  }
  return !StopSignal::raised();
}

}  // namespace sluice::tools
