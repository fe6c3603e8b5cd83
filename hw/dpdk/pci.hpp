// Network functions on the PCI bus, as sysfs shows them. For set-up.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace sluice::hw::dpdk {

// The kernel's full form of a name like "3B:00.0" or "pci:0000:3b:00.0"; nothing if it is not a PCI address.
std::optional<std::string> pci_address(std::string name);

class PciFunction {
 public:
  explicit PciFunction(std::string address) : address_(std::move(address)) {}

  static std::vector<PciFunction> ethernet_controllers();

  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] std::string identity() const;       // VENDOR:DEVICE
  [[nodiscard]] std::string kernel_driver() const;  // empty if it has none
  [[nodiscard]] int numa_node() const;
  // Whether its driver gives it no IOMMU: uio, or vfio in its unsafe mode.
  [[nodiscard]] bool needs_physical_addresses() const;

  // Each is one line with the remedy, or empty. The first is about the host's set-up.
  [[nodiscard]] std::string binding_obstacle() const;
  // It cannot tell this process from another, so it calls a port busy if a rail here has one of its IOMMU
  // group.
  [[nodiscard]] std::string access_obstacle() const;

 private:
  [[nodiscard]] std::string attribute(const char* name) const;
  [[nodiscard]] std::string link(const char* name) const;
  [[nodiscard]] std::string group_obstacle(const std::string& group) const;

  std::string address_;
};

// With less than this free on hugepages, DPDK runs without them.
inline constexpr std::size_t enough_for_a_rail = 32 << 20;

// Whether the kernel tells this process where its pages are.
bool knows_physical_addresses();

// How to give a node hugepages.
std::string hugepage_remedy(int numa_node);

}  // namespace sluice::hw::dpdk
