// The plugin's entry: works out what a ucx rail's spec asks for, from TRANSPORT[/DEVICE].
#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include "core/error.hpp"
#include "hw/fabric/arguments.hpp"
#include "hw/fabric/rail.hpp"
#include "hw/interfaces.hpp"
#include "hw/plugin.hpp"
#include "hw/ucx/message_link.hpp"

namespace sluice::hw::ucx {
namespace {

// An RDMA device is named DEVICE:PORT, of which the port may be left out.
bool names_device(std::string_view wanted, std::string_view device) {
  return wanted.empty() || device == wanted || device.substr(0, device.find(':')) == wanted;
}

Resource find_resource(const std::string& transport, const std::string& device) {
  std::vector<std::string> names;
  for (const Resource& each : list_resources()) {
    if (each.transport == transport && names_device(device, each.device)) return each;
    if (each.is_network) names.push_back(each.transport + '/' + each.device);
  }
  fail(Errc::invalid_argument, "UCX has no {}{}{} that is up and that this user may open; {}", transport,
       device.empty() ? "" : " device named ", device,
       names.empty() ? "see `ucx_info -d`" : fmt::format("use one of {}", fmt::join(names, ", ")));
}

fabric::Placing placing_of(const Resource& resource) {
  const std::size_t colon = resource.device.find(':');
  std::uint32_t port = 0;
  if (colon == std::string::npos || !absl::SimpleAtoi(resource.device.substr(colon + 1), &port)) return {};
  return fabric::placing_of_rdma_device(resource.device.substr(0, colon), port);
}

std::unique_ptr<Driver> open(const RailSpec& spec, PortRange ports) {
  const fabric::Arguments none(spec, {});
  auto [transport, device] = fabric::split_at_slash(name_of(spec.device));
  fabric::Placing placing;
  if (transport == "tcp") {
    const Interface interface = device.empty() ? fabric::side_interface(spec, {}) : interface_named(device);
    device = interface.name;
    placing = {.interface = device,
               .numa_node = interface.numa_node,
               .megabits_per_second = interface.megabits_per_second};
  }
  const Resource resource = find_resource(transport, device);
  if (transport != "tcp") placing = placing_of(resource);
  return fabric::open_rail(spec, ports, open_link(spec, resource), placing);
}

// Those that tcp runs on are listed for udp.
std::vector<Device> list() {
  std::vector<Device> devices;
  for (const Resource& each : list_resources()) {
    if (!each.transport.starts_with("ud_") && !each.transport.starts_with("dc_")) continue;
    const fabric::Placing placing = placing_of(each);
    devices.push_back({.rail = fmt::format("ucx:{}/{}", each.transport, each.device),
                       .description = "a UCX transport",
                       .numa_node = placing.numa_node,
                       .megabits_per_second = placing.megabits_per_second});
  }
  return devices;
}

}  // namespace
}  // namespace sluice::hw::ucx

extern "C" [[gnu::visibility("default")]] const sluice::hw::Plugin sluice_plugin{
    .open = sluice::hw::ucx::open, .list_devices = sluice::hw::ucx::list};
