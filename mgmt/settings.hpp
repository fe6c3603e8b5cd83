// What an operator can choose about a daemon.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/net_address.hpp"
#include "core/time.hpp"
#include "hw/topology.hpp"
#include "ipc/daemon_protocol.hpp"

namespace sluice::mgmt {

inline constexpr NetAddress default_metrics{Ipv4{0x7f000001}, 9733};

struct Settings {
  std::vector<std::string> rails;  // none means the default rail
  std::vector<hw::Core> cores;     // a daemon that is given any spins when idle
  std::string socket = ipc::default_daemon_socket;
  std::optional<NetAddress> metrics = default_metrics;
  std::uint16_t port = default_port;
  Duration timeout = default_timeout;
};

}  // namespace sluice::mgmt
