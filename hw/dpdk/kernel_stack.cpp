#include <linux/rtnetlink.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>

#include "core/error.hpp"
#include "hw/dpdk/stack.hpp"
#include "hw/socket.hpp"

namespace sluice::hw::dpdk {
namespace {

using namespace std::chrono_literals;

constexpr Duration retry_interval = 1ms;  // while the kernel is finding a neighbour
constexpr Duration trust_time = 1s;

struct AddressAttribute {
  AddressAttribute(unsigned short type, Ipv4 ip) : header{sizeof(AddressAttribute), type}, value(ip) {}

  rtattr header;
  Big<Ipv4> value;
};

struct RouteQuestion {
  nlmsghdr header{
      .nlmsg_len = sizeof(RouteQuestion), .nlmsg_type = RTM_GETROUTE, .nlmsg_flags = NLM_F_REQUEST};
  rtmsg route{.rtm_family = AF_INET, .rtm_dst_len = 32, .rtm_src_len = 32};
  AddressAttribute source;
  AddressAttribute destination;
};

struct Route {
  int interface_index = 0;  // 0 unless it is a plain unicast route
  Ipv4 next_hop{};
};

Route parse_route(Bytes answer, Ipv4 destination) {
  nlmsghdr header{};
  rtmsg message{};
  Route route{.next_hop = destination};
  if (!take(answer, header) || header.nlmsg_type != RTM_NEWROUTE || !take(answer, message) ||
      message.rtm_type != RTN_UNICAST) {
    return {};
  }
  while (answer.size() >= sizeof(AddressAttribute)) {
    const auto attribute = load<rtattr>(answer.data());
    const std::byte* const value = &answer[sizeof attribute];
    if (attribute.rta_len < sizeof attribute || attribute.rta_type == RTA_VIA ||
        attribute.rta_type == RTA_ENCAP) {
      return {};
    }
    if (attribute.rta_type == RTA_OIF) route.interface_index = load<int>(value);
    if (attribute.rta_type == RTA_GATEWAY) route.next_hop = load<Big<Ipv4>>(value);
    answer = answer.subspan(std::min<std::size_t>(RTA_ALIGN(attribute.rta_len), answer.size()));
  }
  return route;
}

class KernelStack final : public Stack {
 public:
  KernelStack(Driver& socket, int interface_index, RailCounters& counters)
      : socket_(socket),
        interface_index_(interface_index),
        counters_(counters),
        netlink_(::socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE)),
        arp_(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)) {
    if (!netlink_ || !arp_) fail_system("open a socket to read routes");
  }

  const Mac* next_hop(NetAddress remote, Instant now) override {
    Neighbour& entry = destinations_[remote.ip];
    if (now >= entry.ask_at) [[unlikely]] {
      refresh(entry, remote, now);
    }
    return entry.known ? &entry.mac : nullptr;
  }

  // Sending through the kernel is also what makes it look for the neighbour.
  void divert(const Fragment& frame, Instant /*now*/) override {
    const std::uint64_t failures_before = socket_.counters().send_failures.get();
    const std::span<Fragment> room = socket_.reserve();
    if (room.empty()) {
      counters_.send_failures.add();
      return;
    }
    copy_bytes(room[0].data, frame.data, frame.size);
    room[0] = {room[0].data, frame.size, frame.remote, frame.flow};
    socket_.transmit(1);
    counters_.send_failures.add(socket_.counters().send_failures.get() - failures_before);
  }

 private:
  void refresh(Neighbour& entry, NetAddress remote, Instant now) {
    // The kernel checks and keeps only neighbours that it sends to. Every driver ignores an empty datagram.
    if (entry.known) divert({.remote = remote}, now);
    const Route route = route_to(remote.ip);
    const bool by_our_interface = route.interface_index == interface_index_;
    entry.known = by_our_interface && read_neighbour(route.next_hop, entry.mac);
    entry.ask_at = now + (by_our_interface && !entry.known ? retry_interval : trust_time);
  }

  // The kernel has answered by the time that `send` returns.
  [[nodiscard]] Route route_to(Ipv4 ip) const {
    const RouteQuestion question{.source = {RTA_SRC, socket_.info().address.ip},
                                 .destination = {RTA_DST, ip}};
    std::array<std::byte, 1024> answer{};
    send(netlink_.get(), &question, sizeof question, 0);
    const ssize_t size = recv(netlink_.get(), answer.data(), answer.size(), 0);
    return parse_route(Bytes(answer).first(std::max<ssize_t>(size, 0)), ip);
  }

  bool read_neighbour(Ipv4 ip, Mac& mac) const {
    arpreq question{.arp_pa = std::bit_cast<sockaddr>(to_sockaddr({ip}))};
    socket_.info().device.copy(question.arp_dev, sizeof question.arp_dev - 1);
    if (ioctl(arp_.get(), SIOCGARP, &question) != 0 || (question.arp_flags & ATF_COM) == 0) return false;
    std::memcpy(mac.data(), question.arp_ha.sa_data, mac.size());
    return true;
  }

  Driver& socket_;
  int interface_index_;
  RailCounters& counters_;
  Fd netlink_;
  Fd arp_;
  Neighbours destinations_;  // by final address, since each may have its own route
};

}  // namespace

std::unique_ptr<Stack> make_kernel_stack(Driver& socket, int interface_index, RailCounters& counters) {
  return std::make_unique<KernelStack>(socket, interface_index, counters);
}

}  // namespace sluice::hw::dpdk
