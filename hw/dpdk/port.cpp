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
#include "hw/dpdk/features.hpp"
#include "hw/dpdk/hooks.hpp"
#include "hw/dpdk/pci.hpp"
#include "hw/interfaces.hpp"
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

bool remove_port(std::uint16_t id) {
  rte_eth_dev_info device{};
  return rte_eth_dev_info_get(id, &device) == 0 && rte_eth_dev_stop(id) == 0 && rte_eth_dev_close(id) == 0 &&
         rte_dev_remove(device.device) == 0;
}

// XDP takes 256 bytes of headroom.
std::uint32_t buffer_size_for(std::uint32_t mtu) { return std::max((mtu + 512) / 128 * 128, 2048U); }

}  // namespace

// A forked child leaves its copy alone: DPDK's memory and the device are still the parent's.
std::shared_ptr<Port> Port::open(const PortConfig& config) {
  return {new Port(config), [generation = fork_generation()](const Port* port) {
            if (generation == fork_generation()) delete port;
          }};
}

Port::Port(const PortConfig& config) : config_(config) {
  const Control control;
  if (config.kind == DeviceKind::memif) gate_ = &Memif::gate();
  const auto pass = pass_gate();
  if (config.kind == DeviceKind::af_packet) shape_ = RingShape::for_mtu(config.mtu);
  // The kernel frees a closed XDP socket's queue a little later, and another process may hold af_packet's
  // fanout group for the moment that it takes to leave it.
  const bool on_socket = config.kind == DeviceKind::af_packet || config.kind == DeviceKind::af_xdp;
  for (int tries_left = on_socket ? 20 : 0;; --tries_left) {
    try {
      try_to_open();
      return;
    } catch (const Error& error) {
      if (tries_left == 0 || error.code() == Errc::invalid_argument) throw;
      std::this_thread::sleep_for(100ms);
    }
  }
}

void Port::try_to_open() {
  const int family = config_.kind == DeviceKind::af_packet ? AF_PACKET : AF_XDP;
  const std::set<int> sockets = sockets_of(family);
  // An XDP program that is there already, or that the device string names, is not ours to replace.
  const bool steer = config_.kind == DeviceKind::af_xdp && !has_xdp_program(config_.interface_index) &&
                     !arguments_of(config_.device).contains("xdp_prog");
  if (config_.kind == DeviceKind::memif) memif_.emplace(config_.device);
  try {
    probe();
    configure();
    set_up_queues();
    socket_ = newcomer(sockets, sockets_of(family));
    if (config_.interface_index != 0) link_socket_ = Fd(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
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
  const Control control;
  const auto pass = pass_gate();
  close();
}

Port::Pass Port::pass_gate() const { return gate_ != nullptr ? Pass(*gate_) : Pass(); }

std::string Port::advice() const {
  switch (config_.kind) {
    case DeviceKind::memif:
      return "check its arguments, and that no other server has the socket";
    case DeviceKind::af_packet:
      return "it needs CAP_NET_RAW and CAP_NET_ADMIN, and a `ulimit -l` above zero";
    case DeviceKind::af_xdp:
      return "it needs root, and a queue that no other XDP socket has";
    case DeviceKind::bifurcated:
      return fmt::format(
          "it needs librte-net-mlx5, ibverbs-providers, CAP_NET_RAW, CAP_NET_ADMIN and "
          "`ulimit -l unlimited`; or use udp:{}",
          config_.interface);
    case DeviceKind::other:
      break;
  }
  const auto address = pci_address(name_of(config_.device));
  if (!address) return "check the name and arguments, and that its librte-net-* package is installed";
  const PciFunction function(*address);
  return fmt::format("install the librte-net-* package for {}, set `ulimit -l unlimited`, or {}",
                     function.identity(), hugepage_remedy(function.numa_node()));
}

void Port::check(int result, std::string_view action) const {
  if (result >= 0) return;
  fail(Errc::system_failure, "DPDK cannot {} the device ({}); {}", action, Control::complaint(result),
       advice());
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
  if (const auto address = pci_address(name_of(device)); address && id < 0) {
    const std::string obstacle = PciFunction(*address).access_obstacle();
    if (!obstacle.empty()) throw Error(Errc::system_failure, obstacle);
  }
  if (id < 0) check(result < 0 ? result : -EBUSY, "open");
  facts_.id = static_cast<std::uint16_t>(id);
  probed_ = true;
}

void Port::configure() {
  const std::uint16_t id = facts_.id;
  rte_eth_dev_info device{};
  check(rte_eth_dev_info_get(id, &device), "query");
  const auto [settings, queues] = choose_features(device, config_);
  check(rte_eth_dev_configure(id, queues, queues, &settings), "configure");

  rte_ether_addr address{};
  check(rte_eth_macaddr_get(id, &address), "query");
  facts_.mac = std::bit_cast<Mac>(address);
  facts_.queues = queues;
  facts_.offloads = {.ip = (settings.txmode.offloads & RTE_ETH_TX_OFFLOAD_IPV4_CKSUM) != 0,
                     .udp = (settings.txmode.offloads & RTE_ETH_TX_OFFLOAD_UDP_CKSUM) != 0};
  facts_.may_show_hosts_vlan = std::string_view(device.driver_name).ends_with("vf");
  facts_.numa_node = config_.is_nic() ? rte_eth_dev_socket_id(id) : SOCKET_ID_ANY;
  facts_.hugepages = rte_eal_has_hugepages() != 0;
}

void Port::set_up_queues() {
  std::uint16_t receive_slots = config_.kind == DeviceKind::af_xdp ? 2048 : 1024;
  std::uint32_t buffer_size = buffer_size_for(config_.mtu);
  if (config_.kind == DeviceKind::af_packet) {
    receive_slots = static_cast<std::uint16_t>(shape_.slots);
    buffer_size = shape_.slot_size;
  }
  std::uint16_t transmit_slots = receive_slots;
  check(rte_eth_dev_adjust_nb_rx_tx_desc(facts_.id, &receive_slots, &transmit_slots), "size");

  // A device may keep sent buffers until its ring wraps, so there are enough to fill both rings twice over
  // and never wait for it. memif and af_packet copy, and keep none.
  const bool copies = config_.kind == DeviceKind::memif || config_.kind == DeviceKind::af_packet;
  const std::size_t in_device = copies ? 0 : receive_slots + 2 * std::size_t{transmit_slots};
  facts_.buffers = static_cast<std::uint32_t>(in_device + buffers_in_hand);
  for (std::uint16_t queue = 0; queue < facts_.queues; ++queue) {
    pools_.push_back(make_pool({.buffers = facts_.buffers,
                                .buffer_size = buffer_size,
                                .numa_node = facts_.numa_node,
                                .for_dma = config_.is_nic()}));
    const int node = pool(queue)->socket_id;
    check(rte_eth_rx_queue_setup(facts_.id, queue, receive_slots, node, nullptr, pool(queue)), "receive on");
    check(rte_eth_tx_queue_setup(facts_.id, queue, transmit_slots, node, nullptr), "send on");
  }
  if (pools_.back()->socket_id != facts_.numa_node) {
    log::warn("dpdk:{} has buffers far from its NUMA node, which is short of hugepages; {}",
              name_of(config_.device), hugepage_remedy(facts_.numa_node));
  }
  facts_.receive_slots = receive_slots;
}

void Port::start() {
  if (config_.kind == DeviceKind::bifurcated) isolate(facts_.id);
  // Starting a port sets its interface's mode, which others may rely on.
  if (config_.promiscuous) rte_eth_promiscuous_enable(facts_.id);
  if (config_.all_multicast) rte_eth_allmulticast_enable(facts_.id);
  const int result = rte_eth_dev_start(facts_.id);
  started_ = result == 0;
  if (!memif_ || !memif_->is_client()) {
    check(result, "start");
  } else if (result < 0) {
    log::warn("dpdk:{} is waiting for its memif server", config_.device);
  } else {
    redial_at_ = Clock::now() + memif_handshake_time;
  }
  if (memif_ || rings_) return;

  // virtio's rings have the size that its host chose, whatever was asked for. The buffers that it took tell.
  if (const unsigned posted = rte_mempool_in_use_count(pool(0));
      posted != 0 && config_.kind == DeviceKind::other) {
    facts_.receive_slots = std::min(facts_.receive_slots, posted);
  }
  if (config_.vlan != 0 && (rte_eth_dev_get_vlan_offload(facts_.id) & RTE_ETH_VLAN_FILTER_OFFLOAD) != 0) {
    check(rte_eth_dev_vlan_filter(facts_.id, config_.vlan, 1), "admit the VLAN to");
  }
  if (config_.kind == DeviceKind::bifurcated) steer_to_queues(facts_.id, config_.address, facts_.queues);
  facts_.megabits_per_second =
      monitor_.emplace(facts_.id, name_of(config_.device), config_.kind == DeviceKind::other, counters_)
          .megabits_per_second();
}

// The pools go last, and take with them whatever buffers the queues held.
void Port::close() {
  monitor_.reset();
  rings_.reset();
  steering_ = {};
  if (std::exchange(probed_, false) && !remove_port(facts_.id)) {
    log::info("dpdk:{} did not close cleanly: {}", config_.device, Control::complaint(EIO));
  }
  // af_xdp leaves its socket open, which would keep the queue from the next rail.
  if (config_.kind == DeviceKind::af_xdp && sockets_of(AF_XDP).contains(socket_)) ::close(socket_);
  pools_.clear();
  memif_.reset();
}

bool Port::has_link() const {
  if (link_socket_) return has_carrier(link_socket_.get(), config_.interface);
  if (!memif_) return counters_.link_down.get() == 0;
  rte_eth_link link{};
  return rte_eth_link_get_nowait(facts_.id, &link) == 0 && link.link_status == RTE_ETH_LINK_UP;
}

void Port::tend(Instant now) {
  if (rings_) rings_->tend();
  if (memif_ && memif_->is_client()) redial(now);
}

// memif tries to connect only when its port is started.
void Port::redial(Instant now) {
  const std::shared_lock pass(*gate_, std::try_to_lock);
  rte_eth_link link{};
  if (!pass || rte_eth_link_get_nowait(facts_.id, &link) != 0) return;
  if (link.link_status == RTE_ETH_LINK_UP) {
    redial_at_ = now;
  } else if (now >= redial_at_ && rte_eth_dev_stop(facts_.id) == 0) {
    started_ = rte_eth_dev_start(facts_.id) == 0;
    if (started_) redial_at_ = now + memif_handshake_time;
  }
}

}  // namespace sluice::hw::dpdk
