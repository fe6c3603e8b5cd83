// One receiving and one sending queue of a port, carrying whole packets. It puts on and takes off the port's
// VLAN tag, so that its user sees none. One thread at a time.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "hw/dpdk/port.hpp"

struct rte_mbuf;

namespace sluice::hw::dpdk {

class Queue {
 public:
  static constexpr std::size_t burst = 32;

  Queue(std::shared_ptr<Port> port, std::uint16_t index, RailCounters& counters);  // throws Error

  [[nodiscard]] Port& port() const { return *port_; }

  // Good until the next call. Those of other VLANs are empty.
  std::span<const Packet> receive();

  // There are `burst` blank packets. Queueing one puts a fresh one in its place, at another address. Its
  // headers are a frame's, with the checksums left undone that the port offloads.
  [[nodiscard]] std::byte* blank(std::size_t index) const;
  void queue_blank(std::size_t index, std::size_t size);
  // Any packet, with all its checksums.
  void queue_copy(Bytes packet);

  // Gives the device what it will take of the queue, and keeps the rest.
  void flush();
  [[nodiscard]] std::size_t unsent() const { return queued_ + (rings_ != nullptr ? rings_->unsent() : 0); }

 private:
  bool unwrap(rte_mbuf* packet) const;
  bool leave_vlan(rte_mbuf* packet) const;
  void enter_vlan(rte_mbuf* packet) const;
  void queue(rte_mbuf* packet, std::size_t size);
  std::size_t hand_to_rings();
  std::size_t hand_to_device(std::size_t first, std::size_t count);

  std::shared_ptr<Port> port_;
  RailCounters& counters_;
  rte_mempool* pool_;
  PacketRings* rings_;
  std::uint16_t port_id_;
  std::uint16_t index_;
  std::uint16_t vlan_;
  std::uint64_t offload_flags_ = 0;

  std::size_t received_ = 0;
  std::size_t queued_ = 0;
  std::array<rte_mbuf*, burst> arrivals_{};
  std::array<Packet, burst> arrived_{};
  std::array<rte_mbuf*, burst> blanks_{};
  std::array<rte_mbuf*, 8 * burst> queue_{};  // a burst, and what ARP has held back
};

}  // namespace sluice::hw::dpdk
