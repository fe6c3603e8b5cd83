// A fragment: a view of a buffer that a rail's pool owns, holding one frame.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/net_address.hpp"

namespace sluice::dataplane {

// `data` is the UDP payload. Whatever a driver needs in front of it is the driver's affair.
struct Fragment {
  std::byte* data = nullptr;
  std::uint32_t size = 0;
  NetAddress remote;  // where the frame came from, or goes to
};

}  // namespace sluice::dataplane
