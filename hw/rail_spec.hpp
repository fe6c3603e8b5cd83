// The text form of a rail, taken apart: DRIVER:DEVICE[@ADDRESS/PREFIX[,gateway=ADDRESS][,mtu=BYTES]].
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/net_address.hpp"

namespace sluice::hw {

struct RailSpec {
  std::string driver;
  std::string device;
  std::optional<Subnet> address;
  std::optional<Ipv4> gateway;  // inside the subnet of `address`
  std::optional<std::uint16_t> mtu;
};

// Throws Error.
RailSpec parse_rail_spec(std::string_view text);

// ADDRESS/PREFIX.
std::optional<Subnet> parse_subnet(std::string_view text);

}  // namespace sluice::hw
