// What an operator can choose about a daemon.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/net_address.hpp"
#include "core/time.hpp"
#include "hw/topology.hpp"
#include "ipc/daemon_protocol.hpp"
#include "mgmt/privileges.hpp"

namespace sluice::mgmt {

inline constexpr NetAddress default_metrics{Ipv4{0x7f000001}, 9733};

inline std::size_t host_memory() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

// What one user may hold.
struct UserLimits {
  std::size_t endpoints = 2048;
  std::size_t shared_bytes = host_memory();
  std::size_t buffer_bytes = host_memory() / 4;  // of the daemon's own memory
};

// Who may attach.
struct SocketAccess {
  std::optional<uid_t> owner;
  std::optional<gid_t> group;
  mode_t mode = 0666;
};

struct Settings {
  std::vector<std::string> rails;  // none means the default rail
  std::vector<hw::Core> cores;     // one engine on each; a daemon that is given any spins when idle
  std::string socket = ipc::default_daemon_socket;
  SocketAccess access;
  std::optional<User> user;  // none means default_user()
  UserLimits limits;
  std::optional<NetAddress> metrics = default_metrics;
  std::uint16_t port = default_port;
  Duration timeout = default_timeout;
  std::string key_file;  // empty for no encryption

  [[nodiscard]] std::size_t engines() const { return std::max<std::size_t>(cores.size(), 1); }
};

}  // namespace sluice::mgmt
