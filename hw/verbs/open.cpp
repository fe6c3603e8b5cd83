// The plugin's entry: works out what a verbs rail's spec asks for.
#include <net/if.h>

#include "core/error.hpp"
#include "core/log.hpp"
#include "hw/fabric/arguments.hpp"
#include "hw/fabric/rail.hpp"
#include "hw/plugin.hpp"
#include "hw/verbs/datagram_link.hpp"
#include "hw/verbs/gid.hpp"

namespace sluice::hw::verbs {
namespace {

constexpr std::uint32_t rdma_least_bytes = 256 << 10;
constexpr std::uint32_t rdma_chunk_bytes = 1 << 20;

bool is_soft_roce(const Port& port) {
  return port.name().starts_with("rxe") || port.device().vendor_id == 0xff'ffff;
}

std::optional<Pairs::Settings> rdma_settings(const fabric::Arguments& arguments, const Port& port) {
  const std::string_view way = arguments.word("rdma", {"read", "write", "off"});
  const auto least = arguments.number("rdma_from", 1024, 1U << 30U);
  const std::string_view wish = arguments.word("windows", {"on", "off"});
  // Soft-RoCE checks an access against the region under a window, and not against the window itself.
  const bool windows = wish.empty() ? !is_soft_roce(port) : wish == "on";
  if (way == "off") return std::nullopt;
  // Before Linux 5.12, a fork can leave the device writing to pages that only the child still has.
  if (ibv_is_fork_initialized() == IBV_FORK_DISABLED) {
    log::warn("verbs:{} uses no RDMA, since on this kernel a fork would corrupt it; set RDMAV_FORK_SAFE=1",
              port.name());
    return std::nullopt;
  }
  const RdmaLimits limits{.least_bytes = least.value_or(rdma_least_bytes),
                          .chunk_bytes = std::min(rdma_chunk_bytes, port.max_message_bytes()),
                          .prefers_writing = way == "write"};
  return {{.limits = limits,
           .windows = windows && (port.device().device_cap_flags & IBV_DEVICE_MEM_WINDOW_TYPE_2B) != 0}};
}

fabric::Placing placing_of(const Port& port) {
  std::array<char, IF_NAMESIZE> interface {};
  if_indextoname(port.origin().gid.ndev_ifindex, interface.data());
  fabric::Placing placing = fabric::placing_of_rdma_device(port.name(), port.number());
  placing.ip = ipv4_of(port.origin().gid.gid);
  placing.interface = interface.data();
  return placing;
}

std::unique_ptr<Driver> open(const RailSpec& spec, PortRange ports) {
  const fabric::Arguments arguments(spec, {"port", "gid", "sl", "dscp", "rdma", "rdma_from", "windows"});
  const auto port = std::make_shared<Port>(
      PortChoice{.device = name_of(spec.device),
                 .port = arguments.number("port", 1, 254),
                 .gid_index = arguments.number("gid", 0, 255),
                 .ip = spec.address ? std::optional(spec.address->ip) : std::nullopt,
                 .service_level = static_cast<std::uint8_t>(arguments.number("sl", 0, 15).value_or(0)),
                 .traffic_class = spec.traffic_class()});
  log::info("verbs:{} uses port {} and GID index {}", port->name(), port->number(),
            port->origin().gid.gid_index);
  const fabric::Placing placing = placing_of(*port);
  const std::uint32_t message_bytes = fabric::message_bytes_for(spec, port->mtu_bytes());
  const auto rdma = rdma_settings(arguments, *port);
  return fabric::open_rail(spec, ports, open_link(port, message_bytes, rdma), placing);
}

Device describe(const std::string& name) {
  Device device{.rail = "verbs:" + name, .description = "RDMA device"};
  try {
    const Port port({.device = name});
    // Soft-RoCE is the kernel's UDP with more work on top, so udp is quicker.
    const bool emulated = is_soft_roce(port);
    device.description = emulated ? "Soft-RoCE" : port.is_roce() ? "RoCE" : "InfiniBand";
    const fabric::Placing placing = placing_of(port);
    device.numa_node = placing.numa_node;
    device.megabits_per_second = placing.megabits_per_second;
    // A RoCE port that was never given an address is not the one that the cluster uses.
    const bool unaddressed = port.is_roce() && is_link_local(port.origin().gid.gid);
    device.choice = emulated || unaddressed ? Device::Choice::never : Device::Choice::rdma;
  } catch (const Error& error) {
    device.obstacle = error.what();
  }
  return device;
}

std::vector<Device> list() {
  std::vector<Device> devices;
  for (const std::string& name : device_names()) devices.push_back(describe(name));
  return devices;
}

}  // namespace
}  // namespace sluice::hw::verbs

extern "C" [[gnu::visibility("default")]] const sluice::hw::Plugin sluice_plugin{
    .open = sluice::hw::verbs::open, .list_devices = sluice::hw::verbs::list};
