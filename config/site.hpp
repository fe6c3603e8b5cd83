// What an endpoint takes from the site's configuration file.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace sluice::config {

struct Site {
  std::optional<std::string> socket;  // where the daemon is, if one runs
  std::vector<std::string> rails;     // for an embedded engine, if none does
  std::string key_file;               // for any embedded engine; empty if the site has none
};

// A DPDK rail needs root and serves one process, so one on a kernel interface becomes udp on that
// interface, and any other is left out. Keys that only the daemon knows are not checked. Throws Error.
Site read_site();

}  // namespace sluice::config
