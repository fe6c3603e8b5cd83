// The plugin's entry: works out what a dpdk rail's spec asks for.
#include <net/if.h>

#include <atomic>

#include "core/error.hpp"
#include "hw/dpdk/eal.hpp"
#include "hw/dpdk/filters.hpp"
#include "hw/dpdk/framing.hpp"
#include "hw/dpdk/offload_tap.hpp"
#include "hw/dpdk/packet_rings.hpp"
#include "hw/dpdk/pci.hpp"
#include "hw/dpdk/rail.hpp"
#include "hw/dpdk/survey.hpp"
#include "hw/interfaces.hpp"
#include "hw/plugin.hpp"
#include "hw/rail_spec.hpp"
#include "hw/udp/udp_driver.hpp"

namespace sluice::hw::dpdk {
namespace {

bool names_an_interface(const std::string& name) {
  return name.find_first_of(":=") == std::string::npos &&
         (!(name.starts_with("net_") || name.starts_with("eth_af_packet")) ||
          if_nametoindex(name.c_str()) != 0);
}

Interface usable_link(const std::string& name) {
  Interface link = link_named(name);
  if (!link.ethernet) fail(Errc::invalid_argument, "{0} is not an Ethernet interface; use udp:{0}", name);
  open_packet_socket();  // for its word on privileges, which is clearer than DPDK's
  return link;
}

// Whether the rail is to use one of the kernel's addresses, rather than one of its own.
bool on_kernels_address(const RailSpec& spec, const Interface& link) {
  const std::vector<Interface> all = list_interfaces();
  return !spec.address || std::any_of(all.begin(), all.end(), [&](const Interface& each) {
    return each.index == link.index && each.address && each.address->ip == spec.address->ip;
  });
}

// What the spec's device turns out to be.
struct Target {
  std::string device;  // as DPDK writes it
  DeviceKind kind = DeviceKind::other;
  std::optional<Interface> link;  // the kernel's, if it shares one
};

Target target_on_interface(const RailSpec& spec, const std::string& name) {
  static std::atomic<unsigned> made = 0;
  refuse_arguments(spec.device);
  const Interface link = usable_link(name);
  if (is_bifurcated(link) && on_kernels_address(spec, link))
    return {link.bus_address, DeviceKind::bifurcated, link};
  return {fmt::format("net_af_packet_sluice{},iface={}", made++, name), DeviceKind::af_packet, link};
}

Target target_on_pci(const std::string& address, const std::string& arguments) {
  for (const Interface& each : list_interfaces()) {
    if (each.bus_address == address && is_bifurcated(each)) {
      return {address + arguments, DeviceKind::bifurcated, usable_link(each.name)};
    }
  }
  const PciFunction function(address);
  if (function.kernel_driver() == "mlx5_core") {
    fail(Errc::invalid_argument,
         "{} is a ConnectX port with no Ethernet interface here; move its interface into "
         "this network namespace, or use a verbs rail",
         address);
  }
  // Never left to DPDK, some of whose drivers would reset a device that the kernel is using.
  if (const std::string obstacle = function.binding_obstacle(); !obstacle.empty())
    throw Error(Errc::invalid_argument, obstacle);
  return {address + arguments};
}

Target find_target(const RailSpec& spec) {
  std::string name = name_of(spec.device);
  if (names_an_interface(name)) return target_on_interface(spec, name);
  if (const auto address = pci_address(name)) return target_on_pci(*address, spec.device.substr(name.size()));

  if (name.starts_with("vdev:")) name.erase(0, name.find(':') + 1);
  const auto arguments = arguments_of(spec.device);
  const auto on_link = [&](DeviceKind kind, const char* argument) {
    if (!arguments.contains(argument))
      fail(Errc::invalid_argument, "the device names no interface; add ,{}=NAME", argument);
    return Target{spec.device, kind, usable_link(arguments.at(argument))};
  };
  if (name.starts_with("net_memif")) return {spec.device, DeviceKind::memif};
  if (name.starts_with("net_af_packet") || name.starts_with("eth_af_packet"))
    return on_link(DeviceKind::af_packet, "iface");
  if (name.starts_with("net_af_xdp")) return on_link(DeviceKind::af_xdp, "iface");
  // It does with the kernel's traffic control what ConnectX does in hardware.
  if (name.starts_with("net_tap") && arguments.contains("remote"))
    return on_link(DeviceKind::bifurcated, "remote");
  return {spec.device};
}

// A udp rail holds the port, so that nobody else takes it and the kernel does not answer it with ICMP.
void share_kernel_address(RailPlan& plan, RailSpec spec, const Interface& link, const RailRequest& request) {
  if (plan.port.kind == DeviceKind::af_xdp) {
    fail(Errc::invalid_argument,
         "af_xdp cannot share the kernel's address; give it another, like @10.0.0.1/24, or use dpdk:{}",
         link.name);
  }
  spec.device = link.name;
  plan.sides = open_udp_queues(
      spec, {.ports = request.ports, .queues = plan.port.queues, .open_ahead = request.open_ahead});
  if (plan.port.kind == DeviceKind::af_packet)
    filter_port_holder(plan.sides.front()->wait_descriptor(), link.index);
  plan.info = plan.sides.front()->info();
  plan.port.own_stack = false;
}

void take_own_address(RailPlan& plan, const RailSpec& spec, PortRange ports) {
  if (!spec.address) {
    fail(Errc::invalid_argument, "this device needs an address of its own; add one like @10.0.0.1/24");
  }
  if (plan.port.kind == DeviceKind::bifurcated) {
    fail(Errc::invalid_argument,
         "the kernel answers ARP on this port, so it must have the address; run "
         "`ip address add {}/{} dev {}`",
         to_string(spec.address->ip), spec.address->prefix, plan.port.interface);
  }
  plan.info.address = {spec.address->ip, ports.first != 0 ? ports.first : default_port};
  plan.info.prefix = spec.address->prefix;
  plan.info.frame_size = frame_size_for(spec.mtu.value_or(plan.port.mtu));
  plan.gateway = spec.gateway;
  if (plan.port.kind == DeviceKind::af_packet) {
    plan.sides.push_back(open_offload_tap(plan.port.interface_index, plan.info.address));
  }
}

void note_link(RailPlan& plan, const RailSpec& spec, const Interface& link) {
  if (spec.vlan) {
    fail(Errc::invalid_argument,
         "the kernel tags the frames of {}; name a VLAN interface (`ip link add ... type vlan`) instead",
         link.name);
  }
  plan.port.interface = link.name;
  plan.port.interface_index = link.index;
  plan.port.mtu = mtu_on(link, spec.mtu);
  plan.port.promiscuous = link.promiscuous;
  plan.port.all_multicast = link.all_multicast;
  plan.info.numa_node = link.numa_node;
  plan.info.megabits_per_second = link.megabits_per_second;
}

Queues open(const RailSpec& spec, const RailRequest& request) {
  const auto [device, kind, link] = find_target(spec);
  RailPlan plan{.port = {.device = device, .kind = kind, .vlan = spec.vlan.value_or(0)},
                .traffic_class = spec.traffic_class()};
  if (plan.port.is_nic()) plan.port.queues = request.queues;
  if (link) note_link(plan, spec, *link);
  if (link && on_kernels_address(spec, *link)) {
    share_kernel_address(plan, spec, *link, request);
  } else {
    take_own_address(plan, spec, request.ports);
  }
  plan.info.device = name_of(spec.device);
  plan.port.address = plan.info.address;
  // A bifurcated port has one MTU, which is the kernel's to choose.
  plan.port.mtu = link && kind == DeviceKind::bifurcated
                      ? link->mtu
                      : plan.info.frame_size + std::uint32_t{sizeof(Ipv4Header) + sizeof(UdpHeader)};
  return open_rail(std::move(plan));
}

void start_dpdk() { const Control started; }

}  // namespace
}  // namespace sluice::hw::dpdk

extern "C" [[gnu::visibility("default")]] const sluice::hw::Plugin sluice_plugin{
    .open_queues = sluice::hw::dpdk::open,
    .list_devices = sluice::hw::dpdk::survey,
    .prepare = sluice::hw::dpdk::start_dpdk};
