// One DPDK Ethernet port, from probe to removal. Its queues (queue.hpp) carry the packets. Their threads only
// read it, except on the kinds that have one queue.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <shared_mutex>
#include <string_view>
#include <vector>

#include "core/time.hpp"
#include "hw/dpdk/framing.hpp"
#include "hw/dpdk/memif.hpp"
#include "hw/dpdk/monitor.hpp"
#include "hw/dpdk/packet_rings.hpp"
#include "hw/dpdk/pool.hpp"
#include "hw/dpdk/port_config.hpp"
#include "hw/driver.hpp"

namespace sluice::hw::dpdk {

// What a port turned out to be.
struct PortFacts {
  std::uint16_t id = 0;
  std::uint16_t queues = 1;
  Mac mac{};
  ChecksumOffloads offloads;
  // A virtual function may report a tag that its host put there, and which its guest is not meant to see.
  bool may_show_hosts_vlan = false;
  int numa_node = -1;
  bool hugepages = false;
  std::uint32_t receive_slots = 0;  // of each queue
  std::uint32_t buffers = 0;
  std::uint32_t megabits_per_second = 0;
};

class Port {
 public:
  using Pass = std::shared_lock<std::shared_mutex>;

  // How many buffers a queue may hold, beside those in the device.
  static constexpr std::size_t buffers_in_hand = 512;

  static std::shared_ptr<Port> open(const PortConfig& config);  // throws Error

  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  Port(Port&&) = delete;
  Port& operator=(Port&&) = delete;
  ~Port();

  [[nodiscard]] const PortConfig& config() const { return config_; }
  [[nodiscard]] const PortFacts& facts() const { return facts_; }
  [[nodiscard]] const RailCounters& counters() const { return counters_; }  // of the whole device
  [[nodiscard]] rte_mempool* pool(std::uint16_t queue) const { return pools_.at(queue).get(); }
  [[nodiscard]] PacketRings* rings() const { return rings_.get(); }  // af_packet's
  // Readable while packets wait; -1 if there is none.
  [[nodiscard]] int descriptor() const { return socket_; }

  // Hold it during a burst. Nothing if the port may not be used just now.
  [[nodiscard]] std::optional<Pass> try_to_pass() const {
    if (gate_ == nullptr) return Pass();
    Pass pass(*gate_, std::try_to_lock);
    return pass && started_ ? std::optional(std::move(pass)) : std::nullopt;
  }

  [[nodiscard]] bool has_link() const;

  // Counts af_packet's drops, and dials a memif server that is not there yet or has restarted. Call it now
  // and then.
  void tend(Instant now);

 private:
  explicit Port(const PortConfig& config);

  void try_to_open();
  void probe();
  void configure();
  void set_up_queues();
  void start();
  void redial(Instant now);
  void close();
  void check(int result, std::string_view action) const;
  [[nodiscard]] std::string advice() const;
  [[nodiscard]] Pass pass_gate() const;

  PortConfig config_;
  PortFacts facts_;
  RailCounters counters_;
  bool probed_ = false;
  int socket_ = -1;                    // DPDK's
  std::shared_mutex* gate_ = nullptr;  // memif's
  std::optional<Memif> memif_;
  bool started_ = false;  // a memif client is not, until its server answers
  Instant redial_at_{};
  std::vector<Pool> pools_;
  RingShape shape_;
  std::unique_ptr<PacketRings> rings_;
  Fd steering_;
  Fd link_socket_;  // through which to ask about its kernel interface
  std::optional<Monitor> monitor_;
};

}  // namespace sluice::hw::dpdk
