// Frames over one unreliable datagram (UD) queue pair, which reaches every peer.
#pragma once

#include <memory>
#include <optional>

#include "hw/fabric/link.hpp"
#include "hw/rdma.hpp"
#include "hw/verbs/port.hpp"

namespace sluice::hw::verbs {

// It has no RDMA without limits for that. Throws Error.
std::unique_ptr<fabric::Link> open_link(Port port, std::uint32_t message_bytes,
                                        const std::optional<RdmaLimits>& rdma);

}  // namespace sluice::hw::verbs
