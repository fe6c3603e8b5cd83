// Which of this host's devices DPDK can drive, and how. For set-up; it does not start DPDK.
#pragma once

#include <vector>

#include "hw/devices.hpp"
#include "hw/interfaces.hpp"

namespace sluice::hw::dpdk {

// Whether its NIC serves DPDK and the kernel at once.
bool is_bifurcated(const Interface& interface);

std::vector<Device> survey();

}  // namespace sluice::hw::dpdk
