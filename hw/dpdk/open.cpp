// The plugin's entry: works out what a dpdk rail's spec asks for.
#include <net/if.h>

#include <atomic>

#include "core/error.hpp"
#include "hw/dpdk/eal.hpp"
#include "hw/dpdk/filters.hpp"
#include "hw/dpdk/offload_tap.hpp"
#include "hw/dpdk/rail.hpp"
#include "hw/interfaces.hpp"
#include "hw/plugin.hpp"
#include "hw/rail_spec.hpp"
#include "hw/udp/udp_driver.hpp"

namespace sluice::hw::dpdk {
namespace {

bool names_an_interface(const std::string& device) {
  const bool like_dpdk = device.find_first_of(":,=") != std::string::npos || device.starts_with("net_");
  return !like_dpdk || (device.find(':') == std::string::npos && if_nametoindex(device.c_str()) != 0);
}

std::string device_string(const std::string& device) {
  static std::atomic<unsigned> made = 0;
  return names_an_interface(device) ? fmt::format("net_af_packet_sluice{},iface={}", made++, device) : device;
}

DeviceKind kind_of(std::string_view device) {
  if (device.starts_with("vdev:")) device.remove_prefix(device.find(':') + 1);
  if (device.starts_with("net_memif")) return DeviceKind::memif;
  if (device.starts_with("net_af_packet") || device.starts_with("eth_af_packet"))
    return DeviceKind::af_packet;
  if (device.starts_with("net_af_xdp")) return DeviceKind::af_xdp;
  return DeviceKind::other;
}

std::string interface_argument(const std::string& device) {
  const auto arguments = arguments_of(device);
  if (!arguments.contains("iface"))
    fail(Errc::invalid_argument, "the device names no interface; add ,iface=NAME");
  return arguments.at("iface");
}

Interface usable_link(const std::string& name) {
  Interface link = link_named(name);
  if (!link.ethernet) fail(Errc::invalid_argument, "{0} is not an Ethernet interface; use udp:{0}", name);
  open_packet_socket();  // for its word on privileges, which is clearer than DPDK's
  return link;
}

bool kernel_has(const Interface& link, Ipv4 ip) {
  const std::vector<Interface> all = list_interfaces();
  return std::any_of(all.begin(), all.end(), [&](const Interface& each) {
    return each.index == link.index && each.address && each.address->ip == ip;
  });
}

// A udp rail holds the port, so that nobody else takes it and the kernel does not answer it with ICMP.
void share_kernel_address(RailPlan& plan, RailSpec spec, const Interface& link, PortRange ports) {
  spec.device = link.name;
  plan.side = std::move(open_udp_queues(spec, {ports}).front());
  filter_port_holder(plan.side->wait_descriptor(), link.index);
  plan.info = plan.side->info();
  plan.port.own_stack = false;
}

void take_own_address(RailPlan& plan, const RailSpec& spec, PortRange ports) {
  if (!spec.address) {
    fail(Errc::invalid_argument, "this device needs an address of its own; add one like @10.0.0.1/24");
  }
  plan.info.address = {spec.address->ip, ports.first != 0 ? ports.first : default_port};
  plan.info.prefix = spec.address->prefix;
  plan.info.frame_size = frame_size_for(spec.mtu.value_or(plan.port.mtu));
  plan.gateway = spec.gateway;
  if (plan.port.kind == DeviceKind::af_packet) {
    plan.side = open_offload_tap(plan.port.interface_index, plan.info.address);
  }
}

std::unique_ptr<Driver> open(const RailSpec& spec, PortRange ports) {
  RailPlan plan{.traffic_class = spec.traffic_class()};
  plan.port.device = device_string(spec.device);
  plan.port.kind = kind_of(plan.port.device);
  if (plan.port.kind == DeviceKind::af_packet || plan.port.kind == DeviceKind::af_xdp) {
    const Interface link = usable_link(interface_argument(plan.port.device));
    plan.port.interface_index = link.index;
    plan.port.mtu = mtu_on(link, spec.mtu);
    plan.info.numa_node = link.numa_node;
    plan.port.promiscuous = link.promiscuous;
    const bool kernels_address = spec.address && kernel_has(link, spec.address->ip);
    if (plan.port.kind == DeviceKind::af_packet && (!spec.address || kernels_address)) {
      share_kernel_address(plan, spec, link, ports);
    } else if (kernels_address) {
      fail(Errc::invalid_argument,
           "af_xdp cannot share the kernel's address; give it another, or use dpdk:{}", link.name);
    }
  }
  if (plan.port.own_stack) take_own_address(plan, spec, ports);
  plan.info.device = spec.device.substr(0, spec.device.find(','));
  plan.port.address = plan.info.address;
  plan.port.mtu = plan.info.frame_size + std::uint32_t{sizeof(Ipv4Header) + sizeof(UdpHeader)};
  return open_rail(std::move(plan));
}

}  // namespace
}  // namespace sluice::hw::dpdk

extern "C" [[gnu::visibility("default")]] const sluice::hw::Plugin sluice_plugin{
    .open = sluice::hw::dpdk::open, .prepare = [] { const sluice::hw::dpdk::Control started; }};
