// Distributions of durations, for metrics. Each has one writer, and any thread may read it.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>

#include "core/counter.hpp"
#include "core/time.hpp"

namespace sluice {

// Each bucket is twice as wide as the one before, from 1 µs to 1 s. The last takes the rest.
class DurationHistogram {
 public:
  static constexpr std::size_t buckets = 22;

  // The longest duration that counts in `bucket`.
  static constexpr Duration bound(std::size_t bucket) { return unit * (std::int64_t{1} << bucket); }

  void record(Duration duration) {
    const auto nanoseconds = static_cast<std::uint64_t>(std::max(duration, Duration{1}).count());
    counts_[std::min<std::size_t>(std::bit_width((nanoseconds - 1) / unit.count()), buckets - 1)].add();
    sum_.add(nanoseconds);
  }

  [[nodiscard]] std::uint64_t count(std::size_t bucket) const { return counts_[bucket].get(); }
  [[nodiscard]] Duration sum() const { return Duration(sum_.get()); }

 private:
  static constexpr Duration unit = std::chrono::microseconds{1};

  Counter sum_;
  std::array<Counter, buckets> counts_;
};

// The longest duration of the last minute or two. Reading resets nothing, so readers do not rob each other.
class RecentMaximum {
 public:
  void record(Duration duration, Instant now) {
    const std::uint64_t period = period_of(now);
    Slot& slot = slots_[period % slots_.size()];
    const auto nanoseconds = static_cast<std::uint64_t>(std::max(duration, Duration{}).count());
    if (slot.period.get() == period && slot.longest.get() >= nanoseconds) return;
    slot.longest.set(nanoseconds);
    slot.period.set(period);
  }

  [[nodiscard]] Duration get(Instant now) const {
    std::uint64_t longest = 0;
    for (const Slot& slot : slots_) {
      if (slot.period.get() + 1 >= period_of(now)) longest = std::max(longest, slot.longest.get());
    }
    return Duration(longest);
  }

 private:
  struct Slot {
    Counter period;
    Counter longest;
  };

  // 69 s, which needs no division.
  static std::uint64_t period_of(Instant now) {
    return static_cast<std::uint64_t>(Duration(now.time_since_epoch()).count()) >> 36;
  }

  std::array<Slot, 2> slots_;
};

}  // namespace sluice
