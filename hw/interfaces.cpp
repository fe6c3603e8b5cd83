#include "hw/interfaces.hpp"

#include <fmt/format.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

// The kernel's headers leave out what the C library's have already defined.
#include <linux/ethtool.h>
#include <linux/if.h>
#include <linux/if_packet.h>
#include <linux/sockios.h>

#include <algorithm>
#include <bit>
#include <fstream>
#include <memory>
#include <set>

#include "core/error.hpp"
#include "core/fd.hpp"

namespace sluice::hw {
namespace {

// By ioctl, because /sys/class/net shows the namespace of whoever mounted it.
bool ask(int socket, const std::string& name, unsigned long question, ifreq& request) {
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  return ioctl(socket, question, &request) == 0;
}

template <class Answer>
std::optional<Answer> ask_ethtool(int socket, const std::string& name, std::uint32_t question) {
  Answer answer{.cmd = question};
  ifreq request{};
  request.ifr_data = reinterpret_cast<char*>(&answer);
  if (!ask(socket, name, SIOCETHTOOL, request)) return std::nullopt;
  return answer;
}

Interface describe_link(int socket, const ifaddrs& entry) {
  Interface link{.name = entry.ifa_name,
                 .index = static_cast<int>(if_nametoindex(entry.ifa_name)),
                 .up = (entry.ifa_flags & IFF_UP) != 0,
                 .carrier = (entry.ifa_flags & IFF_LOWER_UP) != 0,  // IFF_RUNNING follows a second late
                 .promiscuous = (entry.ifa_flags & IFF_PROMISC) != 0,
                 .all_multicast = (entry.ifa_flags & IFF_ALLMULTI) != 0,
                 .loopback = (entry.ifa_flags & IFF_LOOPBACK) != 0};
  ifreq request{};
  if (ask(socket, link.name, SIOCGIFMTU, request)) link.mtu = request.ifr_mtu;
  link.ethernet =
      ask(socket, link.name, SIOCGIFHWADDR, request) && request.ifr_hwaddr.sa_family == ARPHRD_ETHER;
  if (const auto settings = ask_ethtool<ethtool_cmd>(socket, link.name, ETHTOOL_GSET)) {
    const std::uint32_t speed = ethtool_cmd_speed(&*settings);
    if (speed != static_cast<std::uint32_t>(SPEED_UNKNOWN)) link.megabits_per_second = speed;
  }
  if (const auto device = ask_ethtool<ethtool_drvinfo>(socket, link.name, ETHTOOL_GDRVINFO)) {
    link.kernel_driver = device->driver;
    link.bus_address = device->bus_info;
    link.bridge = link.kernel_driver == "bridge";
    std::ifstream(fmt::format("/sys/bus/pci/devices/{}/numa_node", device->bus_info)) >> link.numa_node;
  }
  return link;
}

std::uint32_t bits_of(const sockaddr* address) {
  return ntohl(reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr);
}

std::string choices(const std::vector<Interface>& interfaces) {
  std::vector<std::string> usable;
  for (const Interface& each : interfaces) {
    if (!each.up || !each.address) continue;
    usable.push_back(fmt::format("{} ({}/{})", each.name, to_string(each.address->ip), each.address->prefix));
  }
  if (usable.empty()) return "none is up with an IPv4 address, so start with `ip link set lo up`";
  return fmt::format("use one of {}", fmt::join(usable, ", "));
}

// A carrier may yet come.
Interface require_usable(const Interface& interface) {
  if (!interface.up || !interface.address) throw Error(Errc::invalid_argument, obstacle_of(interface));
  return interface;
}

}  // namespace

std::vector<Interface> list_interfaces() {
  const Fd socket(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifaddrs* first = nullptr;
  if (!socket || getifaddrs(&first) != 0) fail_system("list the network interfaces");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);

  std::vector<Interface> interfaces;
  std::set<std::string_view> listed;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_INET) continue;
    interfaces.emplace_back(describe_link(socket.get(), *entry)).address =
        Subnet{Ipv4{bits_of(entry->ifa_addr)},
               static_cast<std::uint8_t>(std::popcount(bits_of(entry->ifa_netmask)))};
    listed.insert(entry->ifa_name);
  }
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (listed.insert(entry->ifa_name).second) interfaces.push_back(describe_link(socket.get(), *entry));
  }
  return interfaces;
}

std::string obstacle_of(const Interface& interface) {
  if (!interface.up) return fmt::format("interface {0} is down; run `ip link set {0} up`", interface.name);
  if (!interface.address) {
    return fmt::format("interface {0} has no IPv4 address; run `ip address add ADDRESS/PREFIX dev {0}`",
                       interface.name);
  }
  if (!interface.carrier)
    return fmt::format("interface {} has no carrier; check its cable and switch port", interface.name);
  return {};
}

bool has_carrier(int socket, const std::string& name) {
  ifreq request{};
  if (!ask(socket, name, SIOCGIFFLAGS, request) || (request.ifr_flags & IFF_UP) == 0) return false;
  if ((request.ifr_flags & IFF_RUNNING) != 0) return true;
  // That flag may be a second late. The device's own word takes a kernel lock, so it is only the second
  // opinion.
  const auto link = ask_ethtool<ethtool_value>(socket, name, ETHTOOL_GLINK);
  return link && link->data != 0;
}

std::uint32_t mtu_on(const Interface& interface, std::optional<std::uint16_t> wanted) {
  if (!wanted) return interface.mtu;
  if (*wanted > interface.mtu) {
    fail(Errc::invalid_argument, "{0} has an MTU of only {1}; run `ip link set {0} mtu {2}`", interface.name,
         interface.mtu, *wanted);
  }
  return *wanted;
}

Interface link_named(std::string_view name) {
  const std::vector<Interface> interfaces = list_interfaces();
  for (const Interface& each : interfaces) {
    if (each.name != name) continue;
    if (!each.up) throw Error(Errc::invalid_argument, obstacle_of(each));
    return each;
  }
  fail(Errc::invalid_argument, "there is no interface named '{}'; {}", name, choices(interfaces));
}

Interface interface_named(std::string_view name, std::optional<Subnet> address) {
  const Interface link = link_named(name);
  if (!address) return require_usable(link);
  for (const Interface& each : list_interfaces()) {
    if (each.name == name && each.address && each.address->ip == address->ip) return each;
  }
  fail(Errc::invalid_argument,
       "interface {0} does not have address {1}; run `ip address add {1}/{2} dev {0}`", name,
       to_string(address->ip), address->prefix);
}

Interface interface_within(Subnet subnet) {
  std::vector<Interface> interfaces = list_interfaces();
  std::stable_partition(interfaces.begin(), interfaces.end(), [](const Interface& each) { return each.up; });
  for (const Interface& each : interfaces) {
    if (each.address && subnet.contains(each.address->ip)) return require_usable(each);
  }
  fail(Errc::invalid_argument, "no interface has an address in {}/{}; {}", to_string(subnet.ip),
       subnet.prefix, choices(interfaces));
}

Interface default_interface() {
  std::vector<Interface> interfaces = list_interfaces();
  std::erase_if(interfaces, [](const Interface& each) {
    return !each.up || !each.carrier || !each.address || each.bridge;
  });
  if (interfaces.empty()) {
    fail(Errc::system_failure, "no interface is up with an IPv4 address; run `ip link set lo up`");
  }
  return *std::max_element(interfaces.begin(), interfaces.end(), [](const Interface& a, const Interface& b) {
    return std::pair(!a.loopback, a.megabits_per_second) < std::pair(!b.loopback, b.megabits_per_second);
  });
}

RailInfo describe_rail(const Interface& interface) {
  const Subnet address = interface.address.value_or(Subnet{});
  return {.device = interface.name,
          .address = {address.ip},
          .prefix = address.prefix,
          .frame_size = frame_size_for(interface.mtu),
          .numa_node = interface.numa_node,
          .megabits_per_second = interface.megabits_per_second};
}

std::uint32_t frame_size_for(std::uint32_t mtu) {
  constexpr std::uint32_t headers = 28;  // IPv4 and UDP
  if (mtu < min_frame_size + headers) {
    fail(Errc::invalid_argument, "an MTU of {} is too small; raise it to at least {}", mtu,
         min_frame_size + headers);
  }
  return std::min(mtu - headers, max_frame_size);
}

}  // namespace sluice::hw
