// Receives the checksummed packets (see filters.hpp) of an af_packet rail that has an address of its own.
#pragma once

#include <memory>

#include "hw/driver.hpp"

namespace sluice::hw::dpdk {

// On a virtual link a kernel socket's run of frames arrives as one packet, which DPDK would cut short and
// could not split. This driver asks the kernel where the frames meet. It cannot send. Throws Error.
std::unique_ptr<Driver> open_offload_tap(int interface_index, NetAddress own);

}  // namespace sluice::hw::dpdk
