// What `sluice perf` cannot learn through the public API: a daemon's counts, and the speed of the link.
#pragma once

#include "tools/sluice/perf/perf.hpp"

namespace sluice::tools {

// A perf::Meter. Throws Error.
perf::EngineReading read_engine(const Endpoint& endpoint, const std::string& host);

}  // namespace sluice::tools
