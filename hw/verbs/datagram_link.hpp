// Frames over one unreliable datagram (UD) queue pair, which reaches every peer.
#pragma once

#include <memory>
#include <optional>

#include "hw/fabric/link.hpp"
#include "hw/verbs/pairs.hpp"

namespace sluice::hw::verbs {

// It has no RDMA without settings for that. Throws Error.
std::unique_ptr<fabric::Link> open_link(std::shared_ptr<Port> port, std::uint32_t message_bytes,
                                        const std::optional<Pairs::Settings>& rdma);

}  // namespace sluice::hw::verbs
