#include "hw/fabric/side_socket.hpp"

namespace sluice::hw::fabric {
namespace {

constexpr Duration stays_busy = std::chrono::milliseconds{10};

}  // namespace

SideSocket::SideSocket(BoundSocket socket, const RailInfo& rail, RailCounters& counters)
    : socket_(std::move(socket.fd)),
      rail_(rail),
      counters_(counters),
      failures_(counters.send_failures),
      space_(burst * max_frame_size) {
  grow_buffers(socket_.get(), socket_buffer_bytes);
  set_option(socket_.get(), IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DONT);
}

void SideSocket::send(NetAddress remote, Bytes datagram, Instant now) {
  const sockaddr_in to = to_sockaddr(remote);
  const auto* const generic = reinterpret_cast<const sockaddr*>(&to);
  if (sendto(socket_.get(), datagram.data(), datagram.size(), 0, generic, sizeof to) < 0) {
    failures_.note(rail_, remote, errno, 1);
  }
  busy_until_ = now + stays_busy;
}

std::span<const Fragment> SideSocket::receive(Instant now) {
  read_at_ = now;
  std::size_t count = 0;
  for (std::size_t tries = 0; tries < burst; ++tries) {
    std::byte* const data = &space_[count * max_frame_size];
    sockaddr_in from{};
    socklen_t from_size = sizeof from;
    const ssize_t size = recvfrom(socket_.get(), data, max_frame_size, MSG_TRUNC,
                                  reinterpret_cast<sockaddr*>(&from), &from_size);
    if (size < 0) break;
    busy_until_ = now + stays_busy;
    if (size == 0 || size > max_frame_size) {
      counters_.receive_drops.add();
    } else {
      arrived_[count++] = {data, static_cast<std::uint32_t>(size), from_sockaddr(from)};
    }
  }
  return {arrived_.data(), count};
}

}  // namespace sluice::hw::fabric
