// Checks of the devices, and of the interfaces that the rails use.
#include <fmt/core.h>

#include <fstream>

#include "hw/devices.hpp"
#include "hw/rail_spec.hpp"
#include "tools/sluice/doctor/checks.hpp"
#include "tools/sluice/doctor/firewall.hpp"
#include "tools/sluice/doctor/program.hpp"
#include "tools/sluice/rail_interfaces.hpp"

namespace sluice::doctor {
namespace {

Finding check_mtu(const hw::Interface& interface) {
  constexpr std::uint32_t jumbo = 9000;
  const std::string text = fmt::format("{} has an MTU of {}", interface.name, interface.mtu);
  if (interface.mtu >= jumbo) return {Level::ok, "mtu", text};
  const bool costly = interface.mtu < 1500 || interface.megabits_per_second >= 10000;
  return {
      costly ? Level::warning : Level::note, "mtu", text + ", and larger frames cost less CPU",
      fmt::format("ip link set {} mtu {}, on every host, if the switches allow it", interface.name, jumbo)};
}

Finding check_port(const std::string& ruleset, const std::string& interface, std::uint16_t port) {
  const Passage passage = follow_packet(ruleset, interface, port);
  const std::string what = fmt::format("UDP port {} on {}", port, interface);
  const std::string rule = fmt::format("nft insert rule {} udp dport {} accept", passage.chain, port);
  if (passage.verdict == Passage::Verdict::open) return {Level::ok, "firewall", "nftables lets in " + what};
  if (passage.verdict == Passage::Verdict::blocked) {
    return {Level::problem, "firewall", fmt::format("chain {} drops {}", passage.chain, what), rule};
  }
  return {Level::warning, "firewall",
          fmt::format("chain {} may drop {}, for some senders or all", passage.chain, what),
          "try `sluice ping` from another host, and if that fails: " + rule};
}

}  // namespace

void check_devices(const Setup& setup, Findings& findings) {
  std::vector<hw::RailSpec> unseen;
  unseen.reserve(setup.rails.size());
  for (const std::string& rail : setup.rails) unseen.push_back(hw::parse_rail_spec(rail));
  for (const hw::Device& device : hw::list_devices()) {
    const hw::RailSpec listed = hw::parse_rail_spec(device.rail.substr(0, device.rail.find('@')));
    const bool wanted =
        std::erase_if(unseen, [&](const hw::RailSpec& rail) {
          return rail.driver == listed.driver && hw::name_of(rail.device) == hw::name_of(listed.device);
        }) != 0;
    std::string text = fmt::format("{}: {}", device.rail, device.description);
    if (device.megabits_per_second != 0)
      text += fmt::format(", {:g} Gbit/s", device.megabits_per_second / 1e3);
    if (device.numa_node >= 0) text += fmt::format(", NUMA node {}", device.numa_node);
    const Level trouble = wanted ? Level::problem : Level::note;
    findings.push_back({device.obstacle.empty() ? Level::ok : trouble, "device", text, device.obstacle});
  }
  // Other drivers also take devices that no list has, such as DPDK's virtual ones.
  for (const hw::RailSpec& rail : unseen) {
    if (rail.driver != "udp" || !tools::interfaces_of({"udp:" + rail.device}).empty()) continue;
    findings.push_back({Level::problem, "device",
                        fmt::format("udp:{}: there is no such interface", rail.device),
                        "put one of the devices above in `rails`"});
  }
}

void check_network(const Setup& setup, Findings& findings) {
  const std::vector<hw::Interface> interfaces = tools::interfaces_of(setup.rails);
  if (interfaces.empty()) {
    return findings.push_back(
        {Level::ok, "firewall", "no rail names a kernel interface, so none was checked"});
  }
  for (const hw::Interface& interface : interfaces) findings.push_back(check_mtu(interface));
  if (std::string table; std::ifstream(setup.root / "proc/net/ip_tables_names") >> table) {
    findings.push_back({Level::note, "firewall", "iptables-legacy has rules too, which were not read",
                        "try `sluice ping` from another host"});
  }
  const Output ruleset = run_program({"nft", "--json", "list", "ruleset"});
  if (!ruleset.ok) {
    return findings.push_back(
        {Level::note, "firewall", "its rules could not be read",
         "run this as root with nftables installed, or try `sluice ping` from another host"});
  }
  for (const hw::Interface& interface : interfaces) {
    findings.push_back(check_port(ruleset.text, interface.name, setup.port));
  }
}

}  // namespace sluice::doctor
