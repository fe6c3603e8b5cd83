// Which daemon a subcommand speaks to.
#pragma once

#include <string>

#include "client/daemon/daemon_route.hpp"
#include "config/site.hpp"
#include "core/environment.hpp"

namespace sluice::tools {

// The one that --socket names, or else the one that an endpoint would attach to. Throws Error.
inline std::string daemon_socket(const std::string& flag) {
  if (!flag.empty()) return flag;
  if (auto path = environment("SLUICE_SOCKET")) return *path;
  return config::read_site().socket.value_or(client::default_socket);
}

// A daemon that is being replaced hangs up on those who are only asking, and its successor answers.
inline std::string status_across_upgrades(const std::string& socket) {
  for (int tries = 1;; ++tries) {
    try {
      return client::query_status(socket);
    } catch (const Error& error) {
      if (error.code() != Errc::daemon_lost || tries == 4) throw;
    }
  }
}

}  // namespace sluice::tools
