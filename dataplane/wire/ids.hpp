// The names of things inside an engine.
#pragma once

#include <cstddef>
#include <cstdint>

namespace sluice::dataplane {

// An endpoint, as its home engine knows it. A SlotTable id.
enum class PortId : std::uint64_t {};

// Chosen by the side that receives frames under it. A SlotTable id of the handshaker's.
enum class ConnectionId : std::uint64_t {};

using RailIndex = std::uint8_t;

// Which of a connection's paths. Both ends number them alike.
using PathId = std::uint8_t;
inline constexpr std::size_t max_paths = 8;

}  // namespace sluice::dataplane
