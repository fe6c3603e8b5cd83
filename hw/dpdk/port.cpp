#include "hw/dpdk/port.hpp"

#include <rte_dev.h>
#include <rte_ethdev.h>
#include <sys/socket.h>
#include <unistd.h>

#include <set>
#include <thread>

#include "core/error.hpp"
#include "core/log.hpp"
#include "hw/dpdk/descriptors.hpp"
#include "hw/dpdk/eal.hpp"
#include "hw/dpdk/hooks.hpp"
#include "hw/rail_spec.hpp"

namespace sluice::hw::dpdk {
namespace {

using namespace std::chrono_literals;

constexpr Duration memif_handshake_time = 500ms;

std::set<int> open_ports() {
  std::set<int> ports;
  for (std::uint16_t id = 0; id < RTE_MAX_ETHPORTS; ++id) {
    if (rte_eth_dev_is_valid_port(id) != 0) ports.insert(id);
  }
  return ports;
}

// -1 if there is none.
int newcomer(const std::set<int>& before, const std::set<int>& after) {
  const auto found =
      std::find_if(after.begin(), after.end(), [&](int each) { return !before.contains(each); });
  return found == after.end() ? -1 : *found;
}

std::string_view advice_for(DeviceKind kind) {
  switch (kind) {
    case DeviceKind::memif:
      return "check its arguments, and that no other server has the socket";
    case DeviceKind::af_packet:
      return "it needs CAP_NET_RAW and CAP_NET_ADMIN, and a `ulimit -l` above zero";
    case DeviceKind::af_xdp:
      return "it needs root, and a queue that no other XDP socket has";
    case DeviceKind::other:
      break;
  }
  return "check the name, and that a PCI device is bound to vfio-pci (dpdk-devbind.py --status) and is free";
}

void check(int result, std::string_view action, DeviceKind kind) {
  if (result >= 0) return;
  fail(Errc::system_failure, "DPDK cannot {} the device ({}); {}", action, Control::complaint(result),
       advice_for(kind));
}

bool remove_port(std::uint16_t id) {
  rte_eth_dev_info device{};
  return rte_eth_dev_info_get(id, &device) == 0 && rte_eth_dev_stop(id) == 0 && rte_eth_dev_close(id) == 0 &&
         rte_dev_remove(device.device) == 0;
}

// XDP takes 256 bytes of headroom.
std::uint32_t buffer_size_for(std::uint32_t mtu) { return std::max((mtu + 512) / 128 * 128, 2048U); }

Bytes bytes_of(const rte_mbuf* packet) {
  return {rte_pktmbuf_mtod(packet, const std::byte*), packet->data_len};
}

}  // namespace

Port::Port(const PortConfig& config, RailCounters& counters) : config_(config), counters_(counters) {
  const Control control;
  if (config.kind == DeviceKind::memif) gate_ = &Memif::gate();
  const auto pass = pass_gate();
  if (config.kind == DeviceKind::af_packet) shape_ = RingShape::for_mtu(config.mtu);
  // The kernel frees a closed XDP socket's queue a little later, and another process may hold af_packet's
  // fanout group for the moment that it takes to leave it.
  for (int tries_left = config.interface_index != 0 ? 20 : 0;; --tries_left) {
    try {
      open();
      return;
    } catch (const Error& error) {
      if (tries_left == 0 || error.code() == Errc::invalid_argument) throw;
      std::this_thread::sleep_for(100ms);
    }
  }
}

void Port::open() {
  const int family = config_.kind == DeviceKind::af_packet ? AF_PACKET : AF_XDP;
  const std::set<int> sockets = sockets_of(family);
  // An XDP program that is there already, or that the device string names, is not ours to replace.
  const bool steer = config_.kind == DeviceKind::af_xdp && !has_xdp_program(config_.interface_index) &&
                     !arguments_of(config_.device).contains("xdp_prog");
  if (config_.kind == DeviceKind::memif) memif_.emplace(config_.device);
  try {
    probe();
    configure();
    if (config_.interface_index != 0) socket_ = newcomer(sockets, sockets_of(family));
    if (steer) steering_ = steer_to_xdp_socket(config_.interface_index, socket_, config_.address.ip);
    if (config_.kind == DeviceKind::af_packet) {
      rings_ = std::make_unique<PacketRings>(socket_, shape_, config_.interface_index, config_.address,
                                             config_.own_stack, counters_);
    }
    start();
  } catch (...) {
    socket_ = newcomer(sockets, sockets_of(family));
    close();
    throw;
  }
}

Port::~Port() {
  if (generation_ != fork_generation()) {
    static_cast<void>(pool_.release());  // DPDK's memory is shared with the parent, which is still using it
    return;
  }
  const Control control;
  const auto pass = pass_gate();
  close();
}

Port::Pass Port::pass_gate() const { return gate_ != nullptr ? Pass(*gate_) : Pass(); }

// Nothing if the port may not be used just now.
std::optional<Port::Pass> Port::try_to_pass() const {
  if (gate_ == nullptr) return Pass();
  Pass pass(*gate_, std::try_to_lock);
  return pass && started_ ? std::optional(std::move(pass)) : std::nullopt;
}

void Port::probe() {
  const std::set<int> before = open_ports();
  std::string device = config_.device;
  if (config_.kind == DeviceKind::af_packet) device += shape_.device_arguments();
  if (memif_ && !arguments_of(device).contains("bsize")) {
    device += fmt::format(",bsize={}", buffer_size_for(config_.mtu));
  }
  const int result = rte_dev_probe(device.c_str());
  const int id = newcomer(before, open_ports());
  check(id >= 0 ? 0 : (result < 0 ? result : -EBUSY), "open", config_.kind);
  id_ = static_cast<std::uint16_t>(id);
}

void Port::configure() {
  rte_eth_dev_info device{};
  check(rte_eth_dev_info_get(id_, &device), "query", config_.kind);
  rte_eth_conf settings{};
  // Some switches tag frames with a priority.
  settings.rxmode.offloads = device.rx_offload_capa & RTE_ETH_RX_OFFLOAD_VLAN_STRIP;
  std::uint16_t receive_slots = config_.kind == DeviceKind::af_xdp ? 2048 : 1024;
  std::uint16_t transmit_slots = receive_slots;
  std::uint32_t buffer_size = buffer_size_for(config_.mtu);
  if (config_.kind == DeviceKind::af_packet) {
    receive_slots = transmit_slots = static_cast<std::uint16_t>(shape_.slots);
    buffer_size = shape_.slot_size;
  } else if (config_.kind != DeviceKind::memif) {  // both carry more than they admit to
    const std::uint32_t most =
        std::min<std::uint32_t>(device.max_mtu, device.max_rx_pktlen - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN);
    if (config_.mtu > most) {
      fail(Errc::invalid_argument, "the device cannot carry an MTU of {}; put ,mtu={} after the address",
           config_.mtu, most);
    }
    settings.rxmode.mtu = config_.mtu;
  }
  check(rte_eth_dev_configure(id_, 1, 1, &settings), "configure", config_.kind);
  check(rte_eth_dev_adjust_nb_rx_tx_desc(id_, &receive_slots, &transmit_slots), "size", config_.kind);

  // A device may keep sent buffers until its ring wraps, so there are enough to fill both rings twice over
  // and never wait for it. memif and af_packet copy, and keep none.
  const bool copies = config_.kind == DeviceKind::memif || config_.kind == DeviceKind::af_packet;
  const std::size_t in_device = copies ? 0 : receive_slots + 2 * std::size_t{transmit_slots};
  numa_node_ = config_.kind == DeviceKind::other ? rte_eth_dev_socket_id(id_) : SOCKET_ID_ANY;
  pool_ = make_pool({.buffers = static_cast<std::uint32_t>(in_device + queue_.size() + 8 * burst),
                     .buffer_size = buffer_size,
                     .numa_node = numa_node_,
                     .for_dma = config_.kind == DeviceKind::other});
  check(rte_pktmbuf_alloc_bulk(pool_.get(), blanks_.data(), burst), "supply", config_.kind);
  check(rte_eth_rx_queue_setup(id_, 0, receive_slots, numa_node_, nullptr, pool_.get()), "receive on",
        config_.kind);
  check(rte_eth_tx_queue_setup(id_, 0, transmit_slots, numa_node_, nullptr), "send on", config_.kind);

  rte_ether_addr address{};
  check(rte_eth_macaddr_get(id_, &address), "query", config_.kind);
  mac_ = std::bit_cast<Mac>(address);
  receive_slots_ = receive_slots;
  hugepages_ = rte_eal_has_hugepages() != 0;
}

void Port::start() {
  // Starting a port sets its interface's mode, which others may rely on.
  if (config_.promiscuous) rte_eth_promiscuous_enable(id_);
  const int result = rte_eth_dev_start(id_);
  started_ = result == 0;
  if (!memif_ || !memif_->is_client()) {
    check(result, "start", config_.kind);
  } else if (result < 0) {
    log::warn("dpdk:{} is waiting for its memif server", config_.device);
  } else {
    redial_at_ = Clock::now() + memif_handshake_time;
  }
}

// The pool goes last, and takes with it whatever buffers we hold.
void Port::close() {
  rings_.reset();
  steering_ = {};
  if (id_ != no_port && !remove_port(std::exchange(id_, no_port))) {
    log::info("dpdk:{} did not close cleanly: {}", config_.device, Control::complaint(EIO));
  }
  // af_xdp leaves its socket open, which would keep the queue from the next rail.
  if (config_.kind == DeviceKind::af_xdp && sockets_of(AF_XDP).contains(socket_)) ::close(socket_);
  pool_.reset();
  memif_.reset();
}

std::span<const Bytes> Port::receive() {
  if (received_ != 0)
    rte_pktmbuf_free_bulk(arrivals_.data(), static_cast<unsigned>(std::exchange(received_, 0)));
  const auto pass = try_to_pass();
  if (!pass) return {};
  received_ = rte_eth_rx_burst(id_, 0, arrivals_.data(), burst);
  // Of a packet that overflowed its buffer this is only the start, which will not parse.
  std::transform(arrivals_.begin(), arrivals_.begin() + received_, arrived_bytes_.begin(), bytes_of);
  return {arrived_bytes_.data(), received_};
}

std::byte* Port::blank(std::size_t index) const { return rte_pktmbuf_mtod(blanks_[index], std::byte*); }

void Port::queue_blank(std::size_t index, std::size_t size) {
  rte_mbuf* const fresh = rte_pktmbuf_alloc(pool_.get());
  queue(fresh == nullptr ? nullptr : std::exchange(blanks_[index], fresh), size);
}

void Port::queue_copy(Bytes packet) {
  rte_mbuf* const copy = rte_pktmbuf_alloc(pool_.get());
  if (copy != nullptr) std::memcpy(rte_pktmbuf_mtod(copy, std::byte*), packet.data(), packet.size());
  queue(copy, packet.size());
}

void Port::queue(rte_mbuf* packet, std::size_t size) {
  if (packet == nullptr || queued_ == queue_.size()) [[unlikely]] {
    rte_pktmbuf_free(packet);
    counters_.send_failures.add();
    return;
  }
  packet->pkt_len = packet->data_len = static_cast<std::uint16_t>(size);
  queue_[queued_++] = packet;
}

void Port::flush() {
  const std::size_t taken = rings_ ? hand_to_rings(*rings_) : hand_to_device(0, queued_);
  if (taken != 0) std::copy(queue_.begin() + taken, queue_.begin() + queued_, queue_.begin());
  queued_ -= taken;
}

std::size_t Port::hand_to_rings(PacketRings& rings) {
  constexpr std::size_t too_few_for_the_ring = 4;
  if (rings.unsent() != 0) rings.retry();
  if (rings.unsent() != 0) return 0;
  std::size_t direct = 0;
  while (queued_ <= too_few_for_the_ring && direct < queued_ &&
         rings.send_directly(bytes_of(queue_[direct]))) {
    rte_pktmbuf_free(queue_[direct++]);
  }
  const std::size_t by_ring = hand_to_device(direct, rings.room_for(queued_ - direct));
  rings.submitted(by_ring);
  return direct + by_ring;
}

std::size_t Port::hand_to_device(std::size_t first, std::size_t count) {
  if (count == 0) return 0;
  const auto pass = try_to_pass();
  return pass ? rte_eth_tx_burst(id_, 0, &queue_[first], static_cast<std::uint16_t>(count)) : 0;
}

void Port::tend(Instant now) {
  rte_eth_stats statistics{};
  if (rings_) {
    rings_->tend();
  } else if (memif_ && memif_->is_client()) {
    redial(now);
  } else if (!memif_ && rte_eth_stats_get(id_, &statistics) == 0) {
    counters_.receive_drops.set(statistics.imissed + statistics.ierrors + statistics.rx_nombuf);
  }
}

// memif tries to connect only when its port is started.
void Port::redial(Instant now) {
  const std::shared_lock pass(*gate_, std::try_to_lock);
  rte_eth_link link{};
  if (!pass || rte_eth_link_get_nowait(id_, &link) != 0) return;
  if (link.link_status == RTE_ETH_LINK_UP) {
    redial_at_ = now;
  } else if (now >= redial_at_ && rte_eth_dev_stop(id_) == 0) {
    started_ = rte_eth_dev_start(id_) == 0;
    if (started_) redial_at_ = now + memif_handshake_time;
  }
}

}  // namespace sluice::hw::dpdk
