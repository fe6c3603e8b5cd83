// The names of things inside an engine.
#pragma once

#include <cstdint>

namespace sluice::dataplane {

// An endpoint, as its home engine knows it. A SlotTable id.
enum class PortId : std::uint64_t {};

// Chosen by the side that receives frames under it. A SlotTable id of the handshaker's.
enum class ConnectionId : std::uint64_t {};

using RailIndex = std::uint8_t;

}  // namespace sluice::dataplane
