// What the drivers that use kernel sockets have in common.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <bitset>
#include <cstddef>

#include "core/bytes.hpp"
#include "core/fd.hpp"
#include "core/net_address.hpp"
#include "hw/rails.hpp"

namespace sluice::hw {

inline sockaddr_in to_sockaddr(NetAddress address) {
  return {.sin_family = AF_INET, .sin_port = htons(address.port), .sin_addr = {htonl(raw(address.ip))}};
}

inline NetAddress from_sockaddr(const sockaddr_in& address) {
  return {Ipv4{ntohl(address.sin_addr.s_addr)}, ntohs(address.sin_port)};
}

template <class Value>
bool set_option(int socket, int level, int option, const Value& value) {
  return setsockopt(socket, level, option, &value, sizeof value) == 0;
}

// A socket that holds an error, as after its interface went down, is always readable.
inline void clear_error(int socket) {
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size);
}

struct BoundSocket {
  Fd fd;  // UDP, and never blocks
  NetAddress address;
};

// Throws Error, with Errc::name_in_use if every port of the range is taken.
BoundSocket bind_udp(Ipv4 ip, PortRange ports);

inline bool connect_udp(int socket, NetAddress remote) {
  const sockaddr_in name = to_sockaddr(remote);
  return connect(socket, reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0;
}

// Asks for buffers of this size: past the system's limit where that is permitted, and up to it where not.
void grow_buffers(int socket, int bytes);

inline bool marks_congestion(std::uint8_t traffic_class) { return (traffic_class & 3U) == 3; }

// Frames are never fragmented and ICMP is not believed: a path that loses large frames sends smaller ones.
inline void prepare_to_send(int socket, std::uint8_t traffic_class) {
  set_option(socket, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE);
  set_option(socket, IPPROTO_IP, IP_TOS, int{traffic_class});
}

inline constexpr int socket_buffer_bytes = 16 << 20;
inline constexpr std::size_t most_frames_per_datagram = 128;

// Cuts up a datagram that GSO or GRO made from frames of `stride` bytes, or that is one frame if `stride` is
// zero. Returns how many it put in `frames`. What no rail could have sent is counted as dropped.
std::size_t split_run(const Fragment& datagram, std::size_t stride, std::span<Fragment> frames,
                      RailCounters& counters);

// Counts frames that could not be sent, and logs each cause once.
class SendFailures {
 public:
  explicit SendFailures(Counter& counter) : counter_(counter) {}
  void note(const RailInfo& rail, NetAddress remote, int error, std::size_t frames);

 private:
  Counter& counter_;
  std::bitset<256> said_;
};

}  // namespace sluice::hw
