// Frames as UCT's active messages.
#pragma once

#include <memory>

#include "hw/fabric/link.hpp"
#include "hw/rail_spec.hpp"
#include "hw/ucx/transport.hpp"

namespace sluice::hw::ucx {

// Throws Error.
std::unique_ptr<fabric::Link> open_link(const RailSpec& spec, const Resource& resource);

}  // namespace sluice::hw::ucx
