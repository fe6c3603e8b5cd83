// What DPDK's af_packet driver needs to be quick and safe on an interface that others use. The port's thread
// owns it.
//
// That driver takes a copy of every packet, and always joins a fanout group, which costs 0.4 us a frame and
// mixes up two sockets whose process ids agree. It offers no way to change either, so its socket is swapped
// for a filtered one, with rings of the same shape at the same address.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "core/bytes.hpp"
#include "core/fd.hpp"
#include "hw/driver.hpp"

namespace sluice::hw::dpdk {

// A packet socket that receives nothing until it is bound. Throws Error, which names a missing privilege.
Fd open_packet_socket();
void bind_packet_socket(int socket, int interface_index, std::uint16_t ethertype);

// Of each ring.
struct RingShape {
  static constexpr std::uint32_t most_bytes = 2 << 20;

  // Smaller where RLIMIT_MEMLOCK is low, because DPDK insists on locking its rings.
  static RingShape for_mtu(std::uint32_t mtu);
  [[nodiscard]] std::string device_arguments() const;

  std::uint32_t bytes = 0;
  std::uint32_t block_size = 0;
  std::uint32_t slot_size = 0;
  std::uint32_t slots = 0;
};

class PacketRings {
 public:
  // Takes the place of `dpdk_socket`, which DPDK still closes. See filter_ring. Throws Error.
  PacketRings(int dpdk_socket, RingShape shape, int interface_index, NetAddress own, bool own_stack,
              RailCounters& counters);

  // Sends past the transmit ring, whose page juggling costs a packet about a microsecond.
  [[nodiscard]] bool send_directly(Bytes packet) const;

  // How many of `wanted` packets DPDK can put in the transmit ring without blocking, and how many it then
  // did.
  [[nodiscard]] std::size_t room_for(std::size_t wanted) const;
  void submitted(std::size_t count);

  // The kernel stops at a packet that the device refuses, and DPDK would leave it and the rest lying there.
  [[nodiscard]] std::size_t unsent() const { return next_ - oldest_; }
  void retry();

  // Collects the kernel's count of drops, and any error, which would keep the socket readable.
  void tend();

 private:
  [[nodiscard]] std::byte* slot(std::size_t number) const;
  void skip_sent();

  int socket_;
  Fd direct_;
  Fd discarder_;
  RingShape shape_;
  RailCounters& counters_;
  std::byte* transmit_ring_ = nullptr;
  std::size_t oldest_ = 0;  // packets are numbered from the start; the kernel has yet to take this one
  std::size_t next_ = 0;
  std::uint32_t refusals_ = 0;  // of the oldest
};

}  // namespace sluice::hw::dpdk
