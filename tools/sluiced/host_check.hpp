// Whether this host has what the settings name. It takes nothing that a running daemon holds.
#pragma once

#include "mgmt/settings.hpp"

namespace sluice::sluiced {

// Throws Error, with the first thing that would stop the daemon.
void check_host(const mgmt::Settings& settings);

}  // namespace sluice::sluiced
