// UDP sockets that share one port among themselves, and with nobody else. For set-up.
#pragma once

#include <vector>

#include "hw/socket.hpp"

namespace sluice::hw::udp {

struct PortGroup {
  NetAddress address;
  std::vector<Fd> sockets;  // one for each queue
  Fd guard;                 // keeps others out while it is open
};

// Throws Error, as bind_udp does.
PortGroup bind_group(Ipv4 ip, const RailRequest& request);

// One more socket beside a group of one, which is parked. None if that is refused: a rail works without it.
Fd bind_line(const PortGroup& group);

// Connects a socket to a port that sends no frames, so that it gets none. `ip` is its own.
bool park(int socket, Ipv4 ip);

}  // namespace sluice::hw::udp
