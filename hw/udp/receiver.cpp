#include "hw/udp/receiver.hpp"

#include <netinet/udp.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace sluice::hw::udp {
namespace {

// How much to take at once, so that it is still in the cache when the engine reads it.
constexpr std::size_t burst_bytes = 128 << 10;

}  // namespace

Receiver::Receiver(int socket, MutableBytes pool, RailCounters& counters)
    : socket_(socket), counters_(counters) {
  set_option(socket, SOL_UDP, UDP_GRO, 1);
  set_option(socket, IPPROTO_IP, IP_RECVTOS, 1);
  set_option(socket, SOL_SOCKET, SO_RXQ_OVFL, 1);
  for (std::size_t index = 0; index < slot_count; ++index) {
    Slot& slot = slots_[index];
    slot.buffer = {&pool[index * slot_size], slot_size};
    messages_[index].msg_hdr = {.msg_name = &slot.source,
                                .msg_namelen = sizeof slot.source,
                                .msg_iov = &slot.buffer,
                                .msg_iovlen = 1,
                                .msg_control = slot.control.data(),
                                .msg_controllen = slot.control.size()};
  }
}

std::span<const Fragment> Receiver::receive() {
  const std::size_t datagrams = read();
  if (datagrams == 0) {
    appetite_ = 1;
    return {};
  }
  std::size_t count = 0;
  std::size_t largest = 1;
  for (std::size_t slot = 0; slot < datagrams; ++slot) {
    largest = std::max<std::size_t>(largest, messages_[slot].msg_len);
    Fragment datagram{static_cast<std::byte*>(slots_[slot].buffer.iov_base), messages_[slot].msg_len,
                      from_sockaddr(slots_[slot].source)};
    const std::size_t stride = read_control(messages_[slot].msg_hdr, datagram);
    count +=
        split_run(datagram, stride, std::span(frames_).subspan(count, most_frames_per_datagram), counters_);
  }
  appetite_ = std::min(burst_bytes / largest, slot_count);
  return {frames_.data(), count};
}

// After an empty poll one datagram is asked for: looking for a second would delay the first. The C
// library's wrappers are passed over because they are cancellation points, at two atomic operations each.
std::size_t Receiver::read() {
  if (appetite_ > 1)
    return std::max(syscall(SYS_recvmmsg, socket_, messages_.data(), appetite_, 0, nullptr), 0L);
  const long size = syscall(SYS_recvmsg, socket_, &messages_[0].msg_hdr, 0);
  if (size < 0) return 0;
  messages_[0].msg_len = static_cast<unsigned>(size);
  return 1;
}

// Returns the size of the joined frames, or 0 for a datagram that is a single one.
std::size_t Receiver::read_control(msghdr& header, Fragment& datagram) {
  std::size_t frame_size = 0;
  for (cmsghdr* note = CMSG_FIRSTHDR(&header); note != nullptr; note = CMSG_NXTHDR(&header, note)) {
    const auto* const value = reinterpret_cast<const std::byte*>(CMSG_DATA(note));
    if (note->cmsg_level == IPPROTO_IP && note->cmsg_type == IP_TOS) {
      datagram.congested = marks_congestion(load<std::uint8_t>(value));  // GRO joins only frames that agree
    } else if (note->cmsg_level == SOL_UDP && note->cmsg_type == UDP_GRO) {
      frame_size = load<std::uint32_t>(value);
    } else if (note->cmsg_level == SOL_SOCKET && note->cmsg_type == SO_RXQ_OVFL) {
      const auto drops = load<std::uint32_t>(value);
      counters_.receive_drops.add(drops - std::exchange(kernel_drops_, drops));
    }
  }
  header.msg_controllen = sizeof(Slot::control);
  return frame_size;
}

}  // namespace sluice::hw::udp
