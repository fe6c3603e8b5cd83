#include "hw/dpdk/survey.hpp"

#include <set>

#include "core/error.hpp"
#include "hw/dpdk/packet_rings.hpp"
#include "hw/dpdk/pci.hpp"

namespace sluice::hw::dpdk {
namespace {

std::string missing_privilege() {
  try {
    open_packet_socket();
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

// af_packet is never chosen unasked: it has less bandwidth than udp, and passes the firewall by.
Device describe(const Interface& interface) {
  const std::string obstacle = obstacle_of(interface);
  const bool direct = is_bifurcated(interface);
  return {
      .rail = "dpdk:" + interface.name,
      .description = direct ? "DPDK on a ConnectX port, beside the kernel" : "DPDK through a packet socket",
      .numa_node = interface.numa_node,
      .megabits_per_second = interface.megabits_per_second,
      .obstacle = obstacle.empty() ? missing_privilege() : obstacle,
      .choice = direct ? Device::Choice::bypass : Device::Choice::never};
}

Device describe(const PciFunction& function) {
  const std::string obstacle = function.binding_obstacle();
  return {.rail = fmt::format("dpdk:{}@ADDRESS/PREFIX", function.address()),
          .description = fmt::format("DPDK on a whole PCI port ({})", function.identity()),
          .numa_node = function.numa_node(),
          .obstacle = obstacle.empty() ? function.access_obstacle() : obstacle};
}

}  // namespace

bool is_bifurcated(const Interface& interface) {
  return interface.ethernet && interface.kernel_driver == "mlx5_core" && pci_address(interface.bus_address);
}

std::vector<Device> survey() {
  std::vector<Device> devices;
  std::set<int> listed;
  for (const Interface& each : list_interfaces()) {
    if (each.ethernet && listed.insert(each.index).second) devices.push_back(describe(each));
  }
  for (const PciFunction& each : PciFunction::ethernet_controllers()) {
    if (each.kernel_driver() != "mlx5_core") devices.push_back(describe(each));
  }
  return devices;
}

}  // namespace sluice::hw::dpdk
