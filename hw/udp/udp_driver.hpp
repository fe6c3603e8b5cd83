// The udp driver: kernel sockets, with segmentation offload in both directions.
#pragma once

#include <memory>

#include "hw/rail_spec.hpp"
#include "hw/rails.hpp"

namespace sluice::hw {

// udp:INTERFACE[@ADDRESS/PREFIX] or udp:SUBNET/PREFIX. Throws Error.
std::unique_ptr<Driver> open_udp_rail(const RailSpec& spec, PortRange ports);

// A socket for a trickle of frames, on exactly this address. Throws Error, with Errc::name_in_use if the
// port is taken.
std::unique_ptr<Driver> open_udp(NetAddress bind_to);

}  // namespace sluice::hw
