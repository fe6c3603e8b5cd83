// What `sluice perf` cannot learn through the public API: a daemon's counts, and the speed of the link.
#pragma once

#include "tools/sluice/perf/perf.hpp"

namespace sluice::tools {

// Its functions throw Error.
extern const perf::Meter engine_meter;

}  // namespace sluice::tools
