// The kernel's network interfaces, as the calling thread's namespace sees them. For set-up.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/net_address.hpp"
#include "hw/driver.hpp"

namespace sluice::hw {

// An interface with one of its IPv4 addresses.
struct Interface {
  std::string name;
  int index = 0;
  std::optional<Subnet> address;
  std::uint32_t mtu = 0;
  std::uint32_t megabits_per_second = 0;  // 0 where the device does not say
  int numa_node = -1;
  std::string kernel_driver;
  std::string bus_address;
  bool up = false;
  bool carrier = false;
  bool promiscuous = false;
  bool all_multicast = false;
  bool loopback = false;
  bool ethernet = false;
  bool bridge = false;
};

// One entry for each address, and one for each interface that has none.
std::vector<Interface> list_interfaces();

// An interface that is up, with or without an address. Throws Error.
Interface link_named(std::string_view name);

// Why a rail cannot use it and the remedy, or nothing.
std::string obstacle_of(const Interface& interface);

// Whether it is up and has a carrier, in the namespace of `socket`. Quick, and for any thread.
bool has_carrier(int socket, const std::string& name);

// These return an interface that is up and has an address, or throw Error.
Interface interface_named(std::string_view name, std::optional<Subnet> address = {});
Interface interface_within(Subnet subnet);
// The fastest that is live and not a bridge, or else loopback.
Interface default_interface();

// The interface's MTU, or a rail's own if that is no larger. Throws Error.
std::uint32_t mtu_on(const Interface& interface, std::optional<std::uint16_t> wanted);

// What follows from the interface alone: all but the driver, port and buffers.
RailInfo describe_rail(const Interface& interface);

// The largest UDP payload that Sluice sends under this MTU. Throws Error if that is too small.
std::uint32_t frame_size_for(std::uint32_t mtu);

}  // namespace sluice::hw
