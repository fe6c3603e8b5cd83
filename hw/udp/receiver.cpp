#include "hw/udp/receiver.hpp"

#include <netinet/udp.h>

#include "hw/system_call.hpp"

namespace sluice::hw::udp {
namespace {

// How much to take at once, so that it is still in the cache when the engine reads it.
constexpr std::size_t burst_bytes = 128 << 10;

}  // namespace

Receiver::Receiver(int socket, Line& line, MutableBytes pool, RailCounters& counters)
    : line_(line), own_{socket}, on_line_{line.socket()}, counters_(counters) {
  for (const int each : {socket, line.socket()}) {
    if (each < 0) continue;
    set_option(each, SOL_UDP, UDP_GRO, 1);
    set_option(each, IPPROTO_IP, IP_RECVTOS, 1);
    set_option(each, SOL_SOCKET, SO_RXQ_OVFL, 1);
  }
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

// After an empty poll one datagram is asked for: looking for a second would delay the first.
[[gnu::always_inline]] inline std::span<const Fragment> Receiver::read(Source& source) {
  msghdr& first = messages_[0].msg_hdr;
  // The line has only one sender, and the kernel takes a while to name it.
  first.msg_name = &source == &on_line_ ? nullptr : &slots_[0].source;
  long datagrams = 0;
  if (source.appetite > 1) {
    datagrams = std::max(system_call(SYS_recvmmsg, source.socket, messages_.data(), source.appetite), 0L);
  } else if (const long size = system_call(SYS_recvmsg, source.socket, &first); size >= 0) {
    messages_[0].msg_len = static_cast<unsigned>(size);
    datagrams = 1;
  }
  source.emptied = static_cast<std::size_t>(datagrams) < source.appetite;
  source.appetite = 1;
  return datagrams == 0 ? std::span<const Fragment>() : split(source, datagrams);
}

[[gnu::always_inline]] inline std::span<const Fragment> Receiver::read_own() {
  const std::span<const Fragment> burst = read(own_);
  line_.heard_elsewhere(burst, own_.emptied);
  return burst;
}

// As the line opens or closes, the socket that has the peer's older frames is emptied first.
std::span<const Fragment> Receiver::receive() {
  if (line_.open()) {
    if (line_.yields_turn(Clock::now())) {
      if (const auto burst = read_own(); !burst.empty()) return burst;
    }
    return read(on_line_);
  }
  if (line_.closing()) [[unlikely]] {
    clear_error(on_line_.socket);
    if (const auto burst = read(on_line_); !burst.empty()) return burst;
    line_.emptied();
  }
  return read_own();
}

std::span<const Fragment> Receiver::split(Source& source, std::size_t datagrams) {
  std::size_t count = 0;
  std::size_t largest = 1;
  for (std::size_t slot = 0; slot < datagrams; ++slot) {
    largest = std::max<std::size_t>(largest, messages_[slot].msg_len);
    Fragment datagram{static_cast<std::byte*>(slots_[slot].buffer.iov_base), messages_[slot].msg_len,
                      &source == &on_line_ ? line_.peer() : from_sockaddr(slots_[slot].source)};
    const std::size_t stride = read_control(source, messages_[slot].msg_hdr, datagram);
    count +=
        split_run(datagram, stride, std::span(frames_).subspan(count, most_frames_per_datagram), counters_);
  }
  source.appetite = std::min(burst_bytes / largest, slot_count);
  return {frames_.data(), count};
}

// Returns the size of the joined frames, or 0 for a datagram that is a single one.
std::size_t Receiver::read_control(Source& source, msghdr& header, Fragment& datagram) {
  std::size_t frame_size = 0;
  for (cmsghdr* note = CMSG_FIRSTHDR(&header); note != nullptr; note = CMSG_NXTHDR(&header, note)) {
    const auto* const value = reinterpret_cast<const std::byte*>(CMSG_DATA(note));
    if (note->cmsg_level == IPPROTO_IP && note->cmsg_type == IP_TOS) {
      datagram.congested = marks_congestion(load<std::uint8_t>(value));  // GRO joins only frames that agree
    } else if (note->cmsg_level == SOL_UDP && note->cmsg_type == UDP_GRO) {
      frame_size = load<std::uint32_t>(value);
    } else if (note->cmsg_level == SOL_SOCKET && note->cmsg_type == SO_RXQ_OVFL) {
      const auto drops = load<std::uint32_t>(value);
      counters_.receive_drops.add(drops - std::exchange(source.kernel_drops, drops));
    }
  }
  header.msg_controllen = sizeof(Slot::control);
  return frame_size;
}

}  // namespace sluice::hw::udp
