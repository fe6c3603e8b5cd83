// The client's end of one stream, for one size.
#pragma once

#include <latch>
#include <optional>
#include <string>

#include "tools/sluice/perf/course.hpp"
#include "tools/sluice/perf/line.hpp"

namespace sluice::perf {

struct Stream {
  // Counts `ready` down once, whatever happens, and starts when every stream has.
  void run(std::latch& ready, const Meter& meter) noexcept;

  Endpoint& endpoint;
  const std::string& host;
  Plan plan;

  Course course{};
  std::string driver{};
  Line line{};
  Cost own_cost{};
  Cost listeners_cost{};
  std::optional<Error> failure{};
};

}  // namespace sluice::perf
