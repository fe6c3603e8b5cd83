// Measures the bytes that rivals have been served, so that whoever has had the least can go first.
//
// A sender with a few messages in flight has gaps, in which a flood takes everything. With plain turns it
// would then get only half of the rest. Here it makes up for a gap, but for no more than `credit`.
#pragma once

#include <algorithm>
#include <cstdint>

namespace sluice::dataplane {

class ServiceClock {
 public:
  // One rival's. Zero is as far behind as can be.
  enum class Reading : std::uint64_t {};

  // The lowest goes first.
  [[nodiscard]] Reading standing(Reading served) const { return std::max(served, floor_); }

  void charge(Reading& served, std::uint64_t bytes) {
    const std::uint64_t total = static_cast<std::uint64_t>(standing(served)) + bytes;
    served = Reading{total};
    if (total > credit) floor_ = std::max(floor_, Reading{total - credit});
  }

 private:
  static constexpr std::uint64_t credit = 4 << 20;

  Reading floor_{};
};

}  // namespace sluice::dataplane
