// Choosing from what a device offers, and asking it for them. For set-up, under a Control.
#pragma once

#include <rte_ethdev.h>

#include "hw/dpdk/port_config.hpp"

namespace sluice::hw::dpdk {

struct Features {
  rte_eth_conf settings{};
  std::uint16_t queues = 1;
};

// Throws Error if the device cannot carry the MTU.
Features choose_features(const rte_eth_dev_info& device, const PortConfig& config);

// For a bifurcated port. The first leaves all traffic to the kernel: call it just before starting, since mlx5
// acts on it only then, and tap only once it has queues. Once it has started, the second takes back only UDP
// for `own`. Both throw Error.
void isolate(std::uint16_t port);
void steer_to_queues(std::uint16_t port, NetAddress own, std::uint16_t queues);

}  // namespace sluice::hw::dpdk
