// A fragment: a view of a buffer that a rail's pool owns, holding one frame.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/net_address.hpp"

namespace sluice::dataplane {

// How many UDP source ports a rail can send from. Switches hash each to its own way through the fabric.
inline constexpr std::uint8_t flow_count = 16;

// `data` is the UDP payload. Whatever a driver needs in front of it is the driver's affair.
struct Fragment {
  std::byte* data = nullptr;
  std::uint32_t size = 0;
  NetAddress remote;  // where the frame came from, or goes to
  // Sending: which source port, modulo flow_count; 0 is the rail's own. Nobody listens on the others, so
  // never answer the `remote` of such a frame. Drivers leave the last value here: whoever sets it once sets
  // it always.
  std::uint8_t flow = 0;
  bool congested = false;  // receiving: a switch marked it (ECN's CE). All frames are sent ECN-capable.
};
static_assert(sizeof(Fragment) == 24);

}  // namespace sluice::dataplane
