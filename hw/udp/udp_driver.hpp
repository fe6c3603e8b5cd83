// The udp driver: kernel sockets, with segmentation offload in both directions.
#pragma once

#include <memory>

#include "hw/devices.hpp"
#include "hw/rail_spec.hpp"
#include "hw/rails.hpp"

namespace sluice::hw {

// udp:INTERFACE[@ADDRESS/PREFIX] or udp:SUBNET/PREFIX. Throws Error.
Queues open_udp_queues(const RailSpec& spec, const RailRequest& request);

std::vector<Device> list_udp_devices();

// A socket for a trickle of frames, on exactly this address. Throws Error, with Errc::name_in_use if the
// port is taken.
std::unique_ptr<Driver> open_udp(NetAddress bind_to);

}  // namespace sluice::hw
