// One DPDK Ethernet port, with one queue each way, carrying whole packets. One thread at a time.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <shared_mutex>
#include <span>
#include <string>

#include "core/time.hpp"
#include "hw/dpdk/framing.hpp"
#include "hw/dpdk/memif.hpp"
#include "hw/dpdk/packet_rings.hpp"
#include "hw/dpdk/pool.hpp"
#include "hw/driver.hpp"

struct rte_mbuf;

namespace sluice::hw::dpdk {

// The DPDK drivers that need special care.
enum class DeviceKind { other, memif, af_packet, af_xdp };

struct PortConfig {
  std::string device;  // as DPDK writes it
  DeviceKind kind = DeviceKind::other;
  std::uint32_t mtu = 1500;
  // For a device on a kernel interface.
  int interface_index = 0;
  bool promiscuous = false;
  NetAddress address;
  bool own_stack = true;
};

class Port {
 public:
  static constexpr std::size_t burst = 32;

  Port(const PortConfig& config, RailCounters& counters);  // throws Error
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  Port(Port&&) = delete;
  Port& operator=(Port&&) = delete;
  ~Port();

  [[nodiscard]] const Mac& mac() const { return mac_; }
  [[nodiscard]] int numa_node() const { return numa_node_; }
  [[nodiscard]] bool hugepages() const { return hugepages_; }
  [[nodiscard]] std::uint32_t receive_slots() const { return receive_slots_; }
  // Readable while packets wait; -1 if there is none.
  [[nodiscard]] int descriptor() const { return socket_; }

  // Good until the next call.
  std::span<const Bytes> receive();

  // There are `burst` blank packets. Queueing one puts a fresh one in its place, at another address.
  [[nodiscard]] std::byte* blank(std::size_t index) const;
  void queue_blank(std::size_t index, std::size_t size);
  void queue_copy(Bytes packet);

  // Gives the device what it will take of the queue, and keeps the rest.
  void flush();
  [[nodiscard]] std::size_t unsent() const { return queued_ + (rings_ ? rings_->unsent() : 0); }

  // Counts drops, and dials a memif server that is not there yet or has restarted. Call it now and then.
  void tend(Instant now);

 private:
  using Pass = std::shared_lock<std::shared_mutex>;

  static constexpr std::uint16_t no_port = 0xffff;

  void open();
  void probe();
  void configure();
  void start();
  void redial(Instant now);
  void close();
  void queue(rte_mbuf* packet, std::size_t size);
  std::size_t hand_to_rings(PacketRings& rings);
  std::size_t hand_to_device(std::size_t first, std::size_t count);
  [[nodiscard]] Pass pass_gate() const;
  [[nodiscard]] std::optional<Pass> try_to_pass() const;

  PortConfig config_;
  RailCounters& counters_;
  std::uint32_t generation_ = fork_generation();
  std::uint16_t id_ = no_port;
  Mac mac_{};
  int numa_node_ = -1;
  bool hugepages_ = false;
  std::uint32_t receive_slots_ = 0;
  int socket_ = -1;                    // DPDK's
  std::shared_mutex* gate_ = nullptr;  // memif's
  std::optional<Memif> memif_;
  bool started_ = false;  // a memif client is not, until its server answers
  Instant redial_at_{};
  Pool pool_{nullptr, nullptr};
  RingShape shape_;
  std::unique_ptr<PacketRings> rings_;
  Fd steering_;

  std::size_t received_ = 0;
  std::size_t queued_ = 0;
  std::array<rte_mbuf*, burst> arrivals_{};
  std::array<Bytes, burst> arrived_bytes_{};
  std::array<rte_mbuf*, burst> blanks_{};
  std::array<rte_mbuf*, 8 * burst> queue_{};  // a burst, and what ARP has held back
};

}  // namespace sluice::hw::dpdk
