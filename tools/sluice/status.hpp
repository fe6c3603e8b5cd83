// `sluice status`: how the daemon on this host is doing.
#pragma once

#include <string>

namespace sluice::tools {

struct StatusSettings {
  std::string socket;  // empty for SLUICE_SOCKET, or else the default
  bool json = false;
};

// Throws Error.
void print_status(const StatusSettings& settings);

}  // namespace sluice::tools
