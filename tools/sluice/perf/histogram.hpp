// Percentiles of any number of durations, in fixed memory, to within a thousandth.
#pragma once

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <vector>

namespace sluice::perf {

class Histogram {
 public:
  void record(std::chrono::nanoseconds duration, std::uint64_t times = 1) {
    const auto value = static_cast<std::uint64_t>(std::max(duration, {}).count());
    const auto dropped_bits = static_cast<unsigned>(std::bit_width(value / (2 * per_octave)));
    counts_[dropped_bits * per_octave + (value >> dropped_bits)] += times;
    total_ += times;
  }

  void add(const Histogram& other) {
    for (std::size_t bucket = 0; bucket < counts_.size(); ++bucket) counts_[bucket] += other.counts_[bucket];
    total_ += other.total_;
  }

  [[nodiscard]] bool empty() const { return total_ == 0; }

  // The least duration that `share` of the samples do not exceed; zero without samples.
  [[nodiscard]] std::chrono::nanoseconds percentile(double share) const {
    const auto rank = static_cast<std::uint64_t>(std::ceil(share * static_cast<double>(total_)));
    std::uint64_t bucket = 0;
    for (std::uint64_t seen = counts_[0]; seen < rank;) seen += counts_[++bucket];
    const std::uint64_t dropped_bits = std::max<std::uint64_t>(bucket / per_octave, 1) - 1;
    const std::uint64_t floor = (bucket - dropped_bits * per_octave) << dropped_bits;
    return std::chrono::nanoseconds(floor + (std::uint64_t{1} << dropped_bits) / 2);
  }

 private:
  static constexpr std::uint64_t per_octave = 512;

  std::vector<std::uint64_t> counts_ = std::vector<std::uint64_t>(64 * per_octave);
  std::uint64_t total_ = 0;
};

}  // namespace sluice::perf
