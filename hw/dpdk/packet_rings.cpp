#include "hw/dpdk/packet_rings.hpp"

#include <fcntl.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>

#include "core/error.hpp"
#include "core/log.hpp"
#include "hw/dpdk/descriptors.hpp"
#include "hw/dpdk/filters.hpp"
#include "hw/dpdk/hooks.hpp"
#include "hw/socket.hpp"

namespace sluice::hw::dpdk {
namespace {

tpacket2_hdr& header_of(std::byte* slot) { return *reinterpret_cast<tpacket2_hdr*>(slot); }

// Acquire pairs with the barrier in the kernel's __packet_set_status.
std::uint32_t status_of(std::byte* slot) {
  return std::atomic_ref(header_of(slot).tp_status).load(std::memory_order_acquire);
}

bool may_lock(std::size_t size) {
  void* const start = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
  return start != MAP_FAILED && munmap(start, size) == 0;
}

Fd open_with_rings(RingShape shape) {
  Fd socket = open_packet_socket();
  const int fd = socket.get();
  const tpacket_req ring{.tp_block_size = shape.block_size,
                         .tp_block_nr = shape.bytes / shape.block_size,
                         .tp_frame_size = shape.slot_size,
                         .tp_frame_nr = shape.slots};
  set_option(fd, SOL_PACKET, PACKET_IGNORE_OUTGOING, 1);
  grow_buffers(fd, 2 * shape.bytes);
  if (!set_option(fd, SOL_PACKET, PACKET_VERSION, int{TPACKET_V2}) ||
      !set_option(fd, SOL_PACKET, PACKET_LOSS, 1) || !set_option(fd, SOL_PACKET, PACKET_RX_RING, ring) ||
      !set_option(fd, SOL_PACKET, PACKET_TX_RING, ring)) {
    fail_system("make packet rings");
  }
  return socket;
}

}  // namespace

Fd open_packet_socket() {
  Fd made(socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!made && errno == EPERM) {
    fail(Errc::system_failure,
         "DPDK on a kernel interface needs CAP_NET_RAW; run as root, or use a udp rail");
  }
  if (!made) fail_system("open a packet socket");
  set_option(made.get(), SOL_PACKET, PACKET_QDISC_BYPASS, 1);
  return made;
}

void bind_packet_socket(int socket, int interface_index, std::uint16_t ethertype) {
  const sockaddr_ll link{
      .sll_family = AF_PACKET, .sll_protocol = htons(ethertype), .sll_ifindex = interface_index};
  if (bind(socket, reinterpret_cast<const sockaddr*>(&link), sizeof link) != 0)
    fail_system("bind a packet socket");
}

RingShape RingShape::for_mtu(std::uint32_t mtu) {
  const std::uint32_t slot_size = std::max(std::bit_ceil(mtu + 128), 2048U);  // 128 covers the headers
  std::uint32_t bytes = most_bytes;
  while (bytes > 4 * slot_size && !may_lock(2 * bytes)) bytes /= 2;
  if (bytes < most_bytes) {
    log::warn("packet rings are only {} KiB, which limits bandwidth; raise `ulimit -l` to {}", bytes >> 10,
              2 * most_bytes >> 10);
  }
  return {bytes, std::min(bytes, 64U << 10), slot_size, bytes / slot_size};
}

std::string RingShape::device_arguments() const {
  return fmt::format(",qpairs=1,blocksz={},framesz={},framecnt={}", block_size, slot_size, slots);
}

PacketRings::PacketRings(int dpdk_socket, RingShape shape, int interface_index, NetAddress own,
                         bool own_stack, RailCounters& counters)
    : socket_(dpdk_socket), direct_(open_packet_socket()), shape_(shape), counters_(counters) {
  const MutableBytes rings = mapping_of(dpdk_socket);
  if (rings.size() != std::size_t{2} * shape.bytes) {
    fail(Errc::system_failure, "cannot find af_packet's rings; mount /proc, or use a udp rail");
  }
  const Fd socket = open_with_rings(shape);
  filter_ring(socket.get(), own, own_stack);
  if (mmap(rings.data(), rings.size(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, socket.get(), 0) ==
          MAP_FAILED ||
      dup3(socket.get(), dpdk_socket, O_CLOEXEC) < 0) {
    fail_system("replace af_packet's socket");
  }
  transmit_ring_ = &rings[shape.bytes];
  // A socket for every protocol is served before the IP stack, and one for IPv4 only after it.
  bind_packet_socket(socket_, interface_index, ETH_P_ALL);
  // Told that a packet is IP, the kernel would parse its headers, for offloads that ours do not use.
  bind_packet_socket(direct_.get(), interface_index, ETH_P_LOOP);
  discarder_ = discard_after_ring(interface_index, own);
}

bool PacketRings::send_directly(Bytes packet) const {
  return syscall(SYS_sendto, direct_.get(), packet.data(), packet.size(), 0, nullptr, 0) >= 0;
}

std::byte* PacketRings::slot(std::size_t number) const {
  return transmit_ring_ + (number & (shape_.slots - 1)) * shape_.slot_size;
}

std::size_t PacketRings::room_for(std::size_t wanted) const {
  std::size_t room = 0;
  while (room < wanted && status_of(slot(next_ + room)) == TP_STATUS_AVAILABLE) ++room;
  return room;
}

void PacketRings::submitted(std::size_t count) {
  next_ += count;
  skip_sent();
}

void PacketRings::skip_sent() {
  for (; unsent() != 0 && status_of(slot(oldest_)) != TP_STATUS_SEND_REQUEST; ++oldest_) refusals_ = 0;
}

// A busy device soon takes the packet, but a veth whose peer has a smaller MTU never will.
void PacketRings::retry() {
  constexpr std::uint32_t most_refusals = 64;
  if (++refusals_ == most_refusals) {
    header_of(slot(oldest_)).tp_len = shape_.slot_size;  // too long, which PACKET_LOSS makes the kernel skip
    counters_.send_failures.add();
  }
  send(socket_, nullptr, 0, MSG_DONTWAIT);
  skip_sent();
}

void PacketRings::tend() {
  tpacket_stats since_last{};
  socklen_t size = sizeof since_last;
  getsockopt(socket_, SOL_PACKET, PACKET_STATISTICS, &since_last, &size);
  counters_.receive_drops.add(since_last.tp_drops);
  clear_error(socket_);
}

}  // namespace sluice::hw::dpdk
