// The dpdk driver: frames as UDP over IPv4 on a DPDK port.
#pragma once

#include <memory>
#include <optional>

#include "hw/dpdk/port_config.hpp"
#include "hw/driver.hpp"

namespace sluice::hw::dpdk {

struct RailPlan {
  RailInfo info;  // all that is known before the port is open
  PortConfig port;
  std::optional<Ipv4> gateway;
  std::uint8_t traffic_class = 0;
  // What receives beside each queue, if anything. On the kernel's address it is the udp rail that holds the
  // port. On af_packet, it gets the checksummed packets (see filters.hpp).
  Queues sides;
};

// Throws Error.
Queues open_rail(RailPlan plan);

}  // namespace sluice::hw::dpdk
