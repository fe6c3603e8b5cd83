#include "hw/udp/port_group.hpp"

#include <fcntl.h>
#include <linux/filter.h>

#include <array>

#include "core/error.hpp"
#include "core/log.hpp"

namespace sluice::hw::udp {
namespace {

void allow(int option, int socket, bool allowed) {
  if (!set_option(socket, SOL_SOCKET, option, allowed ? 1 : 0)) fail_system("share a UDP port among queues");
}

Fd bind_beside(NetAddress address, int option) {
  Fd made(socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!made) fail_system("open a UDP socket");
  allow(option, made.get(), true);
  const sockaddr_in name = to_sockaddr(address);
  if (bind(made.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) != 0) {
    fail_system(fmt::format("bind another queue to {}", to_string(address)));
  }
  return made;
}

// Shares the port by `option` only for as long as that takes.
Fd bind_parked(const PortGroup& group, int option) {
  for (const Fd& each : group.sockets) allow(option, each.get(), true);
  Fd made = bind_beside(group.address, option);
  allow(option, made.get(), false);
  for (const Fd& each : group.sockets) allow(option, each.get(), false);
  if (!park(made.get(), group.address.ip)) fail_system("add a socket to the rail's UDP port");
  return made;
}

// The program's answer is a place in the order of binding. Past the last, the kernel hashes instead.
void steer_by_byte(int socket, std::uint8_t offset) {
  std::array<sock_filter, 2> code{{{BPF_LD | BPF_B | BPF_ABS, 0, 0, offset}, {BPF_RET | BPF_A, 0, 0, 0}}};
  if (!set_option(socket, SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, sock_fprog{code.size(), code.data()})) {
    fail_system("steer frames to queues");
  }
}

PortGroup inherit(Ipv4 ip, const RailRequest& request) {
  PortGroup group;
  for (const int socket : request.inherited) {
    sockaddr_in name{};
    socklen_t size = sizeof name;
    auto* const generic = reinterpret_cast<sockaddr*>(&name);
    if (getsockname(socket, generic, &size) != 0 || name.sin_family != AF_INET) continue;
    const NetAddress address = from_sockaddr(name);
    const bool wanted =
        address.ip == ip && address.port >= request.ports.first && address.port <= request.ports.last;
    if (group.sockets.empty() ? !wanted : address != group.address) continue;
    group.address = address;
    Fd copy(fcntl(socket, F_DUPFD_CLOEXEC, 0));
    if (!copy) fail_system("take over a UDP socket");
    if (getpeername(socket, generic, &size) == 0) {
      group.guard = std::move(copy);
    } else if (group.sockets.empty() || group.sockets.size() < request.queues) {
      group.sockets.push_back(std::move(copy));
    }
  }
  return group;
}

}  // namespace

bool park(int socket, Ipv4 ip) {
  constexpr std::uint16_t discard_port = 9;
  return connect_udp(socket, {ip, discard_port});
}

// SO_REUSEPORT, since SO_REUSEADDR would admit other users for a moment.
Fd bind_line(const PortGroup& group) try {
  return bind_parked(group, SO_REUSEPORT);
} catch (const Error& error) {
  allow(SO_REUSEPORT, group.sockets.front().get(), false);
  log::info("no peer gets a connected socket: {}", error.what());
  return {};
}

// The first socket shares only once it is bound, so that it cannot join another process's group.
PortGroup bind_group(Ipv4 ip, const RailRequest& request) {
  if (PortGroup group = inherit(ip, request); !group.sockets.empty()) return group;
  BoundSocket first = bind_udp(ip, request.ports);
  PortGroup group{.address = first.address};
  group.sockets.push_back(std::move(first.fd));
  if (request.queues <= 1) return group;

  allow(SO_REUSEPORT, group.sockets.front().get(), true);
  while (group.sockets.size() < request.queues)
    group.sockets.push_back(bind_beside(group.address, SO_REUSEPORT));
  if (request.queue_byte) steer_by_byte(group.sockets.front().get(), *request.queue_byte);
  // SO_REUSEPORT admits any process of the same user. But the kernel asks only the port's newest socket.
  group.guard = bind_parked(group, SO_REUSEADDR);
  return group;
}

}  // namespace sluice::hw::udp
