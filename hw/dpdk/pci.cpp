#include "hw/dpdk/pci.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/vfio.h>
#include <rte_memory.h>
#include <rte_pci.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "core/error.hpp"
#include "core/fd.hpp"
#include "hw/pages.hpp"

namespace sluice::hw::dpdk {
namespace {

namespace fs = std::filesystem;

constexpr const char* all_functions = "/sys/bus/pci/devices";

std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(folder, absent)) names.push_back(entry.path().filename());
  std::sort(names.begin(), names.end());
  return names;
}

bool is_uio(const std::string& driver) { return driver == "igb_uio" || driver == "uio_pci_generic"; }

}  // namespace

std::optional<std::string> pci_address(std::string name) {
  if (name.starts_with("pci:")) name.erase(0, name.find(':') + 1);
  rte_pci_addr parts{};
  if (rte_pci_addr_parse(name.c_str(), &parts) != 0) return std::nullopt;
  return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", parts.domain, parts.bus, parts.devid, parts.function);
}

std::vector<PciFunction> PciFunction::ethernet_controllers() {
  std::vector<PciFunction> found;
  for (const std::string& address : names_in(all_functions)) {
    if (const PciFunction each(address); each.attribute("class").starts_with("0x0200")) found.push_back(each);
  }
  return found;
}

std::string PciFunction::attribute(const char* name) const {
  std::string value;
  std::ifstream(fs::path(all_functions) / address_ / name) >> value;
  return value;
}

std::string PciFunction::link(const char* name) const {
  std::error_code absent;
  return fs::read_symlink(fs::path(all_functions) / address_ / name, absent).filename();
}

std::string PciFunction::identity() const {
  return attribute("vendor").erase(0, 2) + ':' + attribute("device").erase(0, 2);
}

std::string PciFunction::kernel_driver() const { return link("driver"); }

int PciFunction::numa_node() const {
  const std::string node = attribute("numa_node");
  return node.empty() ? -1 : std::stoi(node);
}

bool PciFunction::needs_physical_addresses() const {
  const std::string driver = kernel_driver();
  return is_uio(driver) || (driver == "vfio-pci" && attribute("iommu_group/name") == "vfio-noiommu");
}

std::string PciFunction::binding_obstacle() const {
  if (attribute("class").empty()) {
    std::vector<std::string> others;
    for (const PciFunction& each : ethernet_controllers()) others.push_back(each.address());
    return fmt::format("there is no PCI device {}; {}", address_,
                       others.empty() ? "this host has no PCI NIC, so use a udp rail"
                                      : fmt::format("use one of {}", fmt::join(others, ", ")));
  }
  const std::string driver = kernel_driver();
  if (driver == "vfio-pci" || is_uio(driver)) return {};
  return fmt::format(
      "{0} is bound to {1}; {2}run `modprobe vfio-pci && dpdk-devbind.py --bind vfio-pci {0}`{3}", address_,
      driver.empty() ? "no driver" : "the kernel's " + driver,
      link("iommu_group").empty() ? "turn the IOMMU on (intel_iommu=on), then " : "",
      driver.empty() ? "" : ", which takes it from the kernel");
}

std::string PciFunction::access_obstacle() const {
  const bool physical = needs_physical_addresses();
  if (physical && !(knows_physical_addresses() && has_hugepages_for(enough_for_a_rail))) {
    return fmt::format("{} has no IOMMU, so it needs root and hugepages; run as root, and {}", address_,
                       hugepage_remedy(numa_node()));
  }
  if (kernel_driver() != "vfio-pci") return {};
  const std::string group = link("iommu_group");
  const std::string path = (physical ? "/dev/vfio/noiommu-" : "/dev/vfio/") + group;
  const Fd opened(open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!opened && errno == EBUSY) {
    return fmt::format("{} is busy; stop the process that `fuser -v {}` shows", address_, path);
  }
  if (!opened && errno == ENOENT) {
    return fmt::format("{} needs {}, which is missing; give the container that device and /dev/vfio/vfio",
                       address_, path);
  }
  if (!opened) {
    return fmt::format("{0} needs {1}: {2}; run as root, or `chown USER {1}`", address_, path, errno_text());
  }
  vfio_group_status status{.argsz = sizeof status};
  const bool viable = ioctl(opened.get(), VFIO_GROUP_GET_STATUS, &status) != 0 ||
                      (status.flags & VFIO_GROUP_FLAGS_VIABLE) != 0;
  return viable ? "" : group_obstacle(group);
}

std::string PciFunction::group_obstacle(const std::string& group) const {
  std::vector<std::string> others = names_in(fs::path("/sys/kernel/iommu_groups") / group / "devices");
  std::erase(others, address_);
  return fmt::format("{} shares IOMMU group {} with a device of the kernel's; also bind {} to vfio-pci",
                     address_, group, fmt::join(others, " and "));
}

bool knows_physical_addresses() {
  const int on_a_page = 0;
  return rte_mem_virt2phy(&on_a_page) != RTE_BAD_IOVA;
}

std::string hugepage_remedy(int numa_node) {
  if (numa_node < 0) return "raise vm.nr_hugepages";
  return fmt::format("raise /sys/devices/system/node/node{}/hugepages/hugepages-2048kB/nr_hugepages",
                     numa_node);
}

}  // namespace sluice::hw::dpdk
