// A daemon, from start to orderly end.
#pragma once

#include "mgmt/settings.hpp"

namespace sluice::mgmt {

struct Start {
  bool takeover = false;  // from the daemon at the same socket
  bool background =
      false;  // the caller's process exits once a child of it serves, or with the child's failure
};

// The caller, which must be the only thread so far, becomes the management thread. Returns after SIGTERM
// or SIGINT, or when another daemon has taken over. Throws Error if the daemon cannot start.
void run_daemon(const Settings& settings, const Start& start);

}  // namespace sluice::mgmt
