// Makes a driver of a link: what the verbs, ofi, ucx and portals drivers have in common.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "hw/fabric/link.hpp"
#include "hw/interfaces.hpp"
#include "hw/rail_spec.hpp"
#include "hw/rails.hpp"

namespace sluice::hw::fabric {

// What a driver knows of its device, where it does.
struct Placing {
  std::optional<Ipv4> ip;  // the kernel's on that device
  std::string interface;   // or the name that the kernel may have for it
  int numa_node = -1;
  std::uint32_t megabits_per_second = 0;
};

// As far as sysfs tells of a port of an InfiniBand or RoCE device.
Placing placing_of_rdma_device(std::string_view device, std::uint32_t port);

// The largest message that a link should carry, given the most that it can. Throws Error.
std::uint32_t message_bytes_for(const RailSpec& spec, std::size_t most);

// The one that gives the rail its address: the spec's, or the device's, or else the default. Throws Error.
Interface side_interface(const RailSpec& spec, const Placing& placing);

// Throws Error.
std::unique_ptr<Driver> open_rail(const RailSpec& spec, PortRange ports, std::unique_ptr<Link> link,
                                  const Placing& placing);

// Throws Error, for a device that would not pin the pool's pages.
[[noreturn]] void fail_to_pin(std::string_view device, const Pool& pool, std::string_view cause);

}  // namespace sluice::hw::fabric
