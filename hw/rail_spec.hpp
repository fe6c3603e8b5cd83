// The text form of a rail, taken apart: DRIVER:DEVICE[@ADDRESS/PREFIX][,OPTION=VALUE]...
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "core/net_address.hpp"

namespace sluice::hw {

// What to do on purpose to the frames that arrive. Each is a probability.
struct Faults {
  double loss = 0;
  double duplicate = 0;
  double reorder = 0;
  double corrupt = 0;
  std::uint64_t seed = 1;

  [[nodiscard]] bool any() const { return loss + duplicate + reorder + corrupt > 0; }
};

struct RailSpec {
  std::string driver;
  std::string device;  // NAME[,ARGUMENT=VALUE]..., with whatever is not one of the options below
  std::optional<Subnet> address;
  std::optional<Ipv4> gateway;  // inside the subnet of `address`
  std::optional<std::uint16_t> mtu;
  std::optional<std::uint16_t> vlan;
  std::uint8_t dscp = 0;
  Faults faults;  // no concern of the driver's

  // The second byte of an IPv4 header: the DSCP value, and "ECN-capable".
  [[nodiscard]] std::uint8_t traffic_class() const { return static_cast<std::uint8_t>(dscp << 2U | 2U); }
};

// Throws Error.
RailSpec parse_rail_spec(std::string_view text);

// The two parts of RailSpec::device.
inline std::string name_of(const std::string& device) { return device.substr(0, device.find(',')); }
std::map<std::string, std::string> arguments_of(const std::string& device);

// For a driver that has none of its own. Throws Error.
void refuse_arguments(const std::string& device);

// ADDRESS/PREFIX.
std::optional<Subnet> parse_subnet(std::string_view text);

}  // namespace sluice::hw
