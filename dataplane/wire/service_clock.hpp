// Measures what rivals have been served, so that whoever has had the least can go first.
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

  // Of a byte. Those from a long queue are seldom in the cache. They take more of the core, and push others'
  // bytes out, so equal bytes would leave a modest sender well under half of its speed.
  static constexpr std::uint64_t price = 5;
  static constexpr std::uint64_t price_from_long_queue = 7;

  // The lowest goes first.
  [[nodiscard]] Reading standing(Reading served) const { return std::max(served, floor_); }

  void charge(Reading& served, std::uint64_t cost) {
    const std::uint64_t total = static_cast<std::uint64_t>(standing(served)) + cost;
    served = Reading{total};
    if (total > credit) floor_ = std::max(floor_, Reading{total - credit});
  }

 private:
  static constexpr std::uint64_t credit = price * (4 << 20);

  Reading floor_{};
};

}  // namespace sluice::dataplane
