// The plugin's entry: works out what an ofi rail's spec asks for, from PROVIDER[/DOMAIN].
#include <fstream>
#include <set>

#include "core/error.hpp"
#include "core/log.hpp"
#include "hw/fabric/arguments.hpp"
#include "hw/fabric/rail.hpp"
#include "hw/ofi/endpoint_link.hpp"
#include "hw/plugin.hpp"

namespace sluice::hw::ofi {
namespace {

fabric::Placing placing_of(const fi_info& offer) {
  const fid_nic* const nic = offer.nic;
  const bool named = nic != nullptr && nic->device_attr != nullptr && nic->device_attr->name != nullptr;
  // The verbs provider does not say which bus it is on.
  fabric::Placing placing =
      named ? fabric::placing_of_rdma_device(nic->device_attr->name, 1) : fabric::Placing{};
  placing.ip = ip_of(offer);
  if (placing.interface.empty()) placing.interface = offer.domain_attr->name;
  if (nic != nullptr && nic->link_attr != nullptr) {
    placing.megabits_per_second = static_cast<std::uint32_t>(nic->link_attr->speed / 1'000'000);
  }
  if (nic != nullptr && nic->bus_attr != nullptr && nic->bus_attr->bus_type == FI_BUS_PCI) {
    const fi_pci_attr& pci = nic->bus_attr->attr.pci;
    std::ifstream(fmt::format("/sys/bus/pci/devices/{:04x}:{:02x}:{:02x}.{:x}/numa_node", pci.domain_id,
                              pci.bus_id, pci.device_id, pci.function_id)) >>
        placing.numa_node;
  }
  return placing;
}

std::unique_ptr<Driver> open(const RailSpec& spec, PortRange ports) {
  const fabric::Arguments arguments(spec, {"type", "dscp"});
  const std::string_view type = arguments.word("type", {"dgram", "rdm"});
  const auto [provider, domain] = fabric::split_at_slash(name_of(spec.device));
  Wish wish{.provider = provider, .domain = domain};
  if (!type.empty()) wish.type = type == "rdm" ? FI_EP_RDM : FI_EP_DGRAM;
  if (spec.address || domain.empty()) wish.ip = fabric::side_interface(spec, {}).address->ip;
  Offer offer = best_offer(wish);
  log::info("ofi:{} uses {} on {}, with {}", name_of(spec.device), offer->fabric_attr->prov_name,
            offer->domain_attr->name, offer->ep_attr->type == FI_EP_RDM ? "an RDM endpoint" : "datagrams");
  if (spec.dscp != 0) {
    log::warn(
        "ofi:{} ignores dscp=, since libfabric's providers do not put it in their packets; use a verbs or "
        "udp rail for that",
        name_of(spec.device));
  }
  const fabric::Placing placing = placing_of(*offer);
  return fabric::open_rail(spec, ports, open_link(spec, std::move(offer)), placing);
}

// The first question starts every provider.
void prepare() { list_offers({}); }

std::vector<Device> list() {
  std::set<std::string> listed;
  std::vector<Device> devices;
  for (const Offer& offer : list_offers({})) {
    const std::string provider = core_provider(*offer);
    const std::string rail = fmt::format("ofi:{}/{}", provider, offer->domain_attr->name);
    if (is_software(*offer) || !listed.insert(rail).second) continue;
    const fabric::Placing placing = placing_of(*offer);
    devices.push_back({.rail = rail,
                       .description = fmt::format("libfabric's {}", offer->fabric_attr->prov_name),
                       .numa_node = placing.numa_node,
                       .megabits_per_second = placing.megabits_per_second});
  }
  return devices;
}

}  // namespace
}  // namespace sluice::hw::ofi

extern "C" [[gnu::visibility("default")]] const sluice::hw::Plugin sluice_plugin{
    .open = sluice::hw::ofi::open,
    .list_devices = sluice::hw::ofi::list,
    .prepare = sluice::hw::ofi::prepare};
