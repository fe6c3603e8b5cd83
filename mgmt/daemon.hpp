// A daemon, from start to orderly end.
#pragma once

#include "mgmt/settings.hpp"

namespace sluice::mgmt {

// The caller, which must be the only thread so far, becomes the management thread. Returns after SIGTERM
// or SIGINT. Throws Error if the daemon cannot start.
void run_daemon(const Settings& settings);

}  // namespace sluice::mgmt
