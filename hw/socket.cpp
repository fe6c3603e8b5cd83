#include "hw/socket.hpp"

#include "core/error.hpp"
#include "core/log.hpp"

namespace sluice::hw {

BoundSocket bind_udp(Ipv4 ip, PortRange ports) {
  Fd fd(socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd) fail_system("open a UDP socket");
  for (std::uint32_t port = ports.first; port <= ports.last; ++port) {
    const NetAddress wanted{ip, static_cast<std::uint16_t>(port)};
    sockaddr_in name = to_sockaddr(wanted);
    socklen_t size = sizeof name;
    auto* const generic = reinterpret_cast<sockaddr*>(&name);
    if (bind(fd.get(), generic, size) == 0 && getsockname(fd.get(), generic, &size) == 0) {
      return {std::move(fd), from_sockaddr(name)};
    }
    const int error = errno;
    if (error == EACCES) {
      fail(Errc::system_failure, "UDP port {} needs CAP_NET_BIND_SERVICE; choose a port from 1024 up", port);
    }
    if (error != EADDRINUSE) fail_system(fmt::format("bind to {}", to_string(wanted)), error);
  }
  if (ports.first == ports.last) {
    fail(Errc::name_in_use,
         "UDP port {} is in use on {}; stop what holds it (see `ss -ulpn`) or choose another", ports.first,
         to_string(ip));
  }
  fail(Errc::name_in_use, "UDP ports {} to {} are all in use on {}; widen the range", ports.first, ports.last,
       to_string(ip));
}

void grow_buffers(int socket, int bytes) {
  if (!set_option(socket, SOL_SOCKET, SO_RCVBUFFORCE, bytes))
    set_option(socket, SOL_SOCKET, SO_RCVBUF, bytes);
  if (!set_option(socket, SOL_SOCKET, SO_SNDBUFFORCE, bytes))
    set_option(socket, SOL_SOCKET, SO_SNDBUF, bytes);
}

std::size_t split_run(const Fragment& datagram, std::size_t stride, std::span<Fragment> frames,
                      RailCounters& counters) {
  if (stride == 0) stride = datagram.size;
  if (stride > max_frame_size || datagram.size > stride * frames.size()) [[unlikely]] {
    counters.receive_drops.add();
    return 0;
  }
  std::size_t count = 0;
  for (std::size_t at = 0; at < datagram.size; at += stride) {
    frames[count++] = {.data = datagram.data + at,
                       .size = static_cast<std::uint32_t>(std::min(stride, datagram.size - at)),
                       .remote = datagram.remote,
                       .congested = datagram.congested};
  }
  return count;
}

void SendFailures::note(const RailInfo& rail, NetAddress remote, int error, std::size_t frames) {
  counter_.add(frames);
  const std::size_t cause = static_cast<std::size_t>(error) % said_.size();
  if (said_[cause]) return;
  said_[cause] = true;
  log::warn("{}:{} dropped a frame for {}: {}; more of these are only counted", rail.driver, rail.device,
            to_string(remote), errno_text(error));
}

}  // namespace sluice::hw
