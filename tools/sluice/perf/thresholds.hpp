// The verdict on a result. What could not be measured does not pass.
#pragma once

#include <optional>

#include "tools/sluice/perf/amounts.hpp"
#include "tools/sluice/perf/line.hpp"
#include "tools/sluice/perf/result.hpp"

namespace sluice::perf {

class Thresholds {
 public:
  // Throws Error if one makes no sense for the test.
  explicit Thresholds(const ClientSettings& settings);

  [[nodiscard]] double line_rate(const Line& line) const { return line_rate_.value_or(line.rate()); }

  // Adds the result's shortfalls. The other hosts leave it `part` of its line rate, from 0 to 1.
  void judge(Result& result, const Line& line, double part) const;

 private:
  void judge_share(Result& result, const Line& line, double part, double least) const;
  void judge_resent(Result& result) const;

  const ClientSettings& settings_;
  std::optional<double> line_rate_;
  std::optional<Rate> min_rate_;
};

}  // namespace sluice::perf
