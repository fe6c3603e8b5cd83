// Which bytes of a stream or transfer are accounted for, when they come in any order and more than once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace sluice::dataplane {

class RangeSet {
 public:
  // Everything below this is in the set.
  [[nodiscard]] std::uint64_t floor() const { return floor_; }
  [[nodiscard]] std::size_t islands() const { return islands_.size(); }

  // A peer could make islands without end, so callers refuse out-of-order bytes once this is true.
  [[nodiscard]] bool crowded() const { return islands_.size() >= max_islands; }

  void add(std::uint64_t begin, std::uint64_t end) {
    if (begin == floor_ && islands_.empty()) [[likely]] {
      floor_ = end;
    } else {
      merge(begin, end);
    }
  }

  // `visit(begin, end)`, in order. The first begins at zero, and may be empty.
  template <class Visit>
  void for_each(Visit visit) const {
    visit(0, floor_);
    for (const Range& island : islands_) visit(island.begin, island.end);
  }

 private:
  static constexpr std::size_t max_islands = 2048;

  struct Range {
    std::uint64_t begin;
    std::uint64_t end;
  };

  void merge(std::uint64_t begin, std::uint64_t end);

  std::uint64_t floor_ = 0;
  std::vector<Range> islands_;  // ascending, not touching, above the floor
};

}  // namespace sluice::dataplane
