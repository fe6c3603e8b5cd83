#include "dataplane/frag/range_set.hpp"

#include <algorithm>

namespace sluice::dataplane {

void RangeSet::merge(std::uint64_t begin, std::uint64_t end) {
  if (end <= floor_ || begin == end) return;
  const auto first = std::partition_point(islands_.begin(), islands_.end(),
                                          [&](const Range& island) { return island.end < begin; });
  auto last = first;
  for (; last != islands_.end() && last->begin <= end; ++last) {
    begin = std::min(begin, last->begin);
    end = std::max(end, last->end);
  }
  const auto gap = islands_.erase(first, last);
  if (begin <= floor_) {
    floor_ = end;
  } else {
    islands_.insert(gap, {begin, end});
  }
}

}  // namespace sluice::dataplane
