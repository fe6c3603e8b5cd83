// Frames as the untagged messages of one libfabric endpoint, datagram or RDM.
#pragma once

#include <memory>

#include "hw/fabric/link.hpp"
#include "hw/ofi/offers.hpp"
#include "hw/rail_spec.hpp"

namespace sluice::hw::ofi {

// Throws Error.
std::unique_ptr<fabric::Link> open_link(const RailSpec& spec, Offer offer);

}  // namespace sluice::hw::ofi
