// Time, as the engine and its hosts pass it around.
#pragma once

#include <algorithm>
#include <chrono>
#include <ctime>

#include "sluice/types.hpp"

namespace sluice {

using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;
using Duration = std::chrono::nanoseconds;

inline constexpr std::chrono::seconds default_timeout{10};

// For ppoll and futex. A negative duration becomes zero.
inline timespec to_timespec(Duration duration) {
  const auto nanoseconds = std::max(duration, Duration::zero()).count();
  return {.tv_sec = nanoseconds / std::nano::den, .tv_nsec = nanoseconds % std::nano::den};
}

}  // namespace sluice
