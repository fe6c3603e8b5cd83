// From the streams of one size to results, and the verdict on each.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "tools/sluice/perf/amounts.hpp"
#include "tools/sluice/perf/result.hpp"
#include "tools/sluice/perf/stream.hpp"

namespace sluice::perf {

class Summary {
 public:
  // Throws Error if a threshold makes no sense for the test.
  explicit Summary(const ClientSettings& settings);

  // One for each host whose streams all finished and each direction, then the sums if there were several
  // hosts.
  [[nodiscard]] std::vector<Result> results(const std::deque<Stream>& streams) const;

 private:
  void judge(Result& result) const;

  const ClientSettings& settings_;
  std::optional<double> line_rate_;
  std::optional<Rate> min_rate_;
};

}  // namespace sluice::perf
