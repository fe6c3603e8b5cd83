// What an endpoint takes from the site's configuration file.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sluice::config {

// All that the file may hold. A test holds this list to sluiced's own.
inline constexpr auto keys = std::to_array<std::string_view>(
    {"rails", "cores", "socket", "socket_owner", "socket_mode", "metrics", "port", "timeout", "key_file",
     "user", "user_endpoints", "user_shared_memory", "user_buffers"});

struct Site {
  std::optional<std::string> socket;   // where the daemon is, if one runs
  std::vector<std::string> rails;      // for an embedded engine, if none does
  std::string key_file;                // for any embedded engine; empty if the site has none
  bool rails_are_the_daemons = false;  // some are named, and an embedded engine can use none
};

// A DPDK rail needs root and serves one process, so one on a kernel interface becomes udp on that
// interface, and any other is left out. Values that only the daemon uses are not checked. Throws Error.
Site read_site();

}  // namespace sluice::config
