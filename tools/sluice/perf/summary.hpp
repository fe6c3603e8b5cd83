// From the streams of one size to results.
#pragma once

#include <deque>
#include <vector>

#include "tools/sluice/perf/result.hpp"
#include "tools/sluice/perf/stream.hpp"
#include "tools/sluice/perf/thresholds.hpp"

namespace sluice::perf {

// One for each host whose streams all finished and each direction, then the sums if several hosts ran at
// once.
std::vector<Result> summarise(const std::deque<Stream>& streams, const ClientSettings& settings,
                              const Thresholds& thresholds);

}  // namespace sluice::perf
