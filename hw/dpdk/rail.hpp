// The dpdk driver: frames as UDP over IPv4 on a DPDK port.
#pragma once

#include <memory>
#include <optional>

#include "hw/dpdk/port.hpp"
#include "hw/driver.hpp"

namespace sluice::hw::dpdk {

struct RailPlan {
  RailInfo info;  // all that is known before the port is open
  PortConfig port;
  std::optional<Ipv4> gateway;
  std::uint8_t traffic_class = 0;
  // On af_packet, what receives the checksummed packets (see filters.hpp). Unless the port has its own
  // stack, that is the udp rail which holds the UDP port.
  std::unique_ptr<Driver> side;
};

// Throws Error.
std::unique_ptr<Driver> open_rail(RailPlan plan);

}  // namespace sluice::hw::dpdk
