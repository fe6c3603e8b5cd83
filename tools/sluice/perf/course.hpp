// The clock of one stream's test, and what it finds. The stream's thread owns it, but for `progress`.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "tools/sluice/perf/histogram.hpp"
#include "tools/sluice/perf/protocol.hpp"

namespace sluice::perf {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

struct Course {
  void begin(const Plan& plan) {
    load = plan.load;
    start = Clock::now();
    end = start + std::chrono::ceil<Clock::duration>(Seconds(plan.seconds));
  }

  [[nodiscard]] bool goes_on(Clock::time_point now, std::uint64_t done) {
    progress.store(done, std::memory_order_relaxed);
    return now < end;
  }

  // Under an offered load, message n is due at a fixed time, whatever became of those before it.
  [[nodiscard]] Clock::time_point due(std::uint64_t sequence) const {
    return start + std::chrono::floor<Clock::duration>(Seconds(static_cast<double>(sequence) / load));
  }

  // How many messages are due.
  [[nodiscard]] std::uint64_t offered() const {
    if (load == 0) return UINT64_MAX;
    const Seconds passed = std::min(Clock::now(), end - Clock::duration{1}) - start;
    return static_cast<std::uint64_t>(passed.count() * load) + 1;
  }

  double load = 0;
  Clock::time_point start;
  Clock::time_point end;
  Clock::time_point finish;
  std::atomic<std::uint64_t> progress{0};  // messages so far

  std::uint64_t messages = 0;  // as the receiver counted them, or operations that completed
  std::uint64_t errors = 0;
  Histogram round_trips;
};

}  // namespace sluice::perf
