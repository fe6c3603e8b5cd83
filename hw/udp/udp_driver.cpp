#include "hw/udp/udp_driver.hpp"

#include <bit>

#include "core/error.hpp"
#include "core/log.hpp"
#include "hw/interfaces.hpp"
#include "hw/pages.hpp"
#include "hw/socket.hpp"
#include "hw/udp/port_group.hpp"
#include "hw/udp/receiver.hpp"
#include "hw/udp/splicer.hpp"

namespace sluice::hw {
namespace {

// The kernel charges a frame for the whole buffer that holds it, and may return a quarter of the
// socket's allowance late.
std::uint32_t receive_capacity(int socket, std::uint32_t frame_size) {
  constexpr std::uint32_t around_payload = 448;  // headers, headroom and skb_shared_info
  constexpr std::uint32_t descriptor = 256;      // sk_buff
  std::uint32_t allowance = 0;
  socklen_t size = sizeof allowance;
  getsockopt(socket, SOL_SOCKET, SO_RCVBUF, &allowance, &size);
  const std::uint32_t charge = std::bit_ceil(frame_size + around_payload) + descriptor;
  return std::max(allowance / 4 * 3 / charge, 1U) * frame_size;
}

struct UdpPlan {
  RailInfo info;
  std::uint8_t traffic_class = 0;
  Pages::Kind pages = Pages::Kind::ordinary;
  bool open_ahead = false;
};

class UdpDriver final : public Driver {
 public:
  UdpDriver(const UdpPlan& plan, Fd socket, Fd guard = {}, Fd line = {})
      : socket_(std::move(socket)),
        guard_(std::move(guard)),
        flows_(socket_.get(), plan.info.address.ip, plan.traffic_class),
        line_(std::move(line), plan.info.address.ip, plan.traffic_class),
        pool_(udp::Receiver::pool_size + udp::Sender::pool_size, plan.pages),
        receiver_(socket_.get(), line_, pool_.bytes().first(udp::Receiver::pool_size), counters_),
        sender_(flows_, line_, pool_.bytes().subspan(udp::Receiver::pool_size), plan.info.frame_size, info_,
                counters_),
        splicer_(flows_, line_, plan.info.frame_size, sender_) {
    info_ = plan.info;
    info_.driver = "udp";
    info_.receive_bytes = receive_capacity(socket_.get(), info_.frame_size);
    info_.fragments = static_cast<std::uint32_t>(sender_.reserve().size());
    info_.hugepages = pool_.huge();
    if (!plan.open_ahead) return;
    for (std::uint8_t flow = 0; flow < flow_count; ++flow) flows_.socket(flow);
    pool_.populate();
    splicer_.open_ahead();
  }

  std::span<const Fragment> receive() override {
    if (sender_.backed_up()) [[unlikely]] {
      sender_.flush();
    }
    return receiver_.receive();
  }

  std::span<Fragment> reserve() override { return sender_.reserve(); }
  void transmit(std::size_t count) override { sender_.transmit(count); }
  Lender* lender() override { return &splicer_; }

  int wait_descriptor() override {
    if (sender_.backed_up() || !line_.prepare_sleep()) return -1;
    return line_.closing() ? line_.socket() : socket_.get();
  }

  [[nodiscard]] std::vector<int> bound_sockets() const override {
    return guard_ ? std::vector{socket_.get(), guard_.get()} : std::vector{socket_.get()};
  }

 private:
  bool has_link(Instant /*now*/) override { return has_carrier(socket_.get(), info_.device); }

  Fd socket_;
  Fd guard_;
  udp::Flows flows_;
  udp::Line line_;
  Pages pool_;
  udp::Receiver receiver_;
  udp::Sender sender_;
  udp::Splicer splicer_;
};

Interface choose_interface(const RailSpec& spec) {
  if (spec.gateway)
    fail(Errc::invalid_argument, "the kernel routes its own addresses; use `ip route` instead");
  if (spec.vlan) {
    fail(Errc::invalid_argument,
         "the kernel tags its own frames; name a VLAN interface (`ip link add ... type vlan`) instead");
  }
  if (spec.device.find('/') == std::string::npos && !parse_ipv4(spec.device)) {
    return interface_named(spec.device, spec.address);
  }
  const auto subnet = parse_subnet(spec.device);
  if (!subnet || spec.address) {
    fail(Errc::invalid_argument, "that is not udp:SUBNET/PREFIX; write it like udp:10.1.0.0/16");
  }
  return interface_within(*subnet);
}

}  // namespace

Queues open_udp_queues(const RailSpec& spec, const RailRequest& request) {
  Interface interface = choose_interface(spec);
  interface.mtu = mtu_on(interface, spec.mtu);
  UdpPlan plan{describe_rail(interface), spec.traffic_class(), Pages::Kind::huge, request.open_ahead};
  udp::PortGroup group = udp::bind_group(plan.info.address.ip, request);
  plan.info.address = group.address;
  Fd line = request.line && group.sockets.size() == 1 ? udp::bind_line(group) : Fd();
  Queues queues;
  for (Fd& socket : group.sockets) {
    grow_buffers(socket.get(), socket_buffer_bytes);
    queues.push_back(std::make_unique<UdpDriver>(plan, std::move(socket), std::exchange(group.guard, {}),
                                                 std::exchange(line, {})));
    ++plan.info.queue;
  }
  if (const std::uint32_t room = queues.front()->info().receive_bytes; room < 1 << 20) {
    log::info(
        "udp:{} can hold only {} KiB of arriving frames, which limits bandwidth; raise net.core.rmem_max",
        interface.name, room >> 10);
  }
  return queues;
}

std::vector<Device> list_udp_devices() {
  using Choice = Device::Choice;
  std::vector<Device> devices;
  for (const Interface& each : list_interfaces()) {
    const std::string rail = "udp:" + each.name;
    if (std::any_of(devices.begin(), devices.end(), [&](const Device& seen) { return seen.rail == rail; }))
      continue;
    const Choice choice = each.loopback ? Choice::last_resort : Choice::kernel;
    devices.push_back(
        {.rail = rail,
         .description = fmt::format("kernel sockets, {}MTU {}",
                                    each.address ? to_string(each.address->ip) + ", " : "", each.mtu),
         .numa_node = each.numa_node,
         .megabits_per_second = each.megabits_per_second,
         .obstacle = obstacle_of(each),
         .choice = each.bridge ? Choice::never : choice});
  }
  return devices;
}

std::unique_ptr<Driver> open_udp(NetAddress bind_to) {
  BoundSocket socket = bind_udp(bind_to.ip, {bind_to.port, bind_to.port});
  const RailInfo info{
      .device = to_string(bind_to.ip), .address = socket.address, .frame_size = frame_size_for(1500)};
  return std::make_unique<UdpDriver>(UdpPlan{info}, std::move(socket.fd));
}

}  // namespace sluice::hw
