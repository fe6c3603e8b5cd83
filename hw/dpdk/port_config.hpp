// What is asked of a DPDK port.
#pragma once

#include <cstdint>
#include <string>

#include "core/net_address.hpp"

namespace sluice::hw::dpdk {

enum class DeviceKind {
  other,       // the rail has it to itself, as with vfio-pci
  bifurcated,  // the kernel keeps it, and the NIC steers the rail's frames aside: ConnectX
  memif,
  af_packet,
  af_xdp,
};

struct PortConfig {
  std::string device;  // as DPDK writes it
  DeviceKind kind = DeviceKind::other;
  std::uint32_t mtu = 1500;
  std::uint16_t queues = 1;  // at most
  std::uint16_t vlan = 0;    // none
  NetAddress address;
  bool own_stack = true;
  // For a device on a kernel interface.
  std::string interface;
  int interface_index = 0;
  bool promiscuous = false;
  bool all_multicast = false;

  // Whether a real device may be behind it, rather than a socket or shared memory.
  [[nodiscard]] bool is_nic() const { return kind == DeviceKind::other || kind == DeviceKind::bifurcated; }
};

}  // namespace sluice::hw::dpdk
