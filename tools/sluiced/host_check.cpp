#include "tools/sluiced/host_check.hpp"

#include <absl/strings/match.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "core/error.hpp"
#include "dataplane/crypto/key_watch.hpp"
#include "hw/interfaces.hpp"
#include "hw/plugin.hpp"
#include "hw/socket.hpp"

namespace sluice::sluiced {
namespace {

void check_listed(const hw::RailSpec& rail, const std::vector<hw::Device>& devices) {
  const std::string name = hw::name_of(rail.device);
  for (const hw::Device& device : devices) {
    // A PCI address may leave out its domain.
    if (!absl::EndsWithIgnoreCase(device.rail.substr(0, device.rail.find('@')), ':' + name)) continue;
    // What stands in another user's way need not stand in root's, and arguments may choose another port.
    // A busy port may be the running daemon's.
    if (absl::StrContains(device.obstacle, "is busy")) return;
    if (device.obstacle.empty() || geteuid() != 0 || name != rail.device) return;
    throw Error(Errc::invalid_argument, device.obstacle);
  }
  // A port that DPDK shares with the kernel is listed by its interface.
  const auto is_there = [&](const hw::Interface& each) {
    return absl::EndsWithIgnoreCase(each.bus_address, name);
  };
  if (rail.driver == "dpdk" && std::ranges::any_of(hw::list_interfaces(), is_there)) return;
  fail(Errc::invalid_argument, "there is no such device; `sluice doctor` lists them");
}

// Opening its device could take that from a running daemon. No list has DPDK's virtual devices, or every name
// that the fabric libraries take, so for those only the driver is loaded.
void check_plugin_rail(const hw::RailSpec& rail) {
  const hw::Plugin& driver = hw::load_plugin(rail.driver);
  const std::string name = hw::name_of(rail.device);
  const bool is_virtual =
      name.starts_with("net_") || name.starts_with("eth_af_") || name.starts_with("vdev:");
  const bool real_dpdk = rail.driver == "dpdk" && !is_virtual;
  if (real_dpdk && name.find(':') == std::string::npos) {
    hw::mtu_on(rail.address ? hw::link_named(name) : hw::interface_named(name), rail.mtu);
  } else if (real_dpdk || rail.driver == "verbs") {
    check_listed(rail, driver.list_devices());
  }
}

void check_rails(const std::vector<std::string>& specs) {
  if (specs.empty()) hw::default_interface();
  std::vector<Ipv4> taken;
  for (const std::string& spec : specs) {
    const hw::RailSpec rail = hw::parse_rail_spec(spec);
    if (rail.driver == "udp") {
      const Ipv4 ip = hw::open_queues(spec, {}).front()->info().address.ip;  // on a spare port
      if (std::ranges::count(taken, ip) != 0) {
        fail(Errc::invalid_argument, "rail '{}': an earlier rail has {} too; leave one out", spec,
             to_string(ip));
      }
      taken.push_back(ip);
      continue;
    }
    try {
      check_plugin_rail(rail);
    } catch (const Error& error) {
      fail(error.code(), "rail '{}': {}", spec, error.what());
    }
  }
}

void check_metrics(NetAddress address) {
  try {
    hw::bind_udp(address.ip, {});
  } catch (const Error&) {
    fail(Errc::invalid_argument, "metrics: {} is not this host's address; give one that is, or 0.0.0.0",
         to_string(address.ip));
  }
}

}  // namespace

void check_host(const mgmt::Settings& settings) {
  const dataplane::KeyWatch usable(settings.key_file);
  check_rails(settings.rails);
  hw::place_threads(settings.cores, -1);
  if (settings.metrics) check_metrics(*settings.metrics);
}

}  // namespace sluice::sluiced
