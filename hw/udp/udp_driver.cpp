#include "hw/udp/udp_driver.hpp"

#include <bit>

#include "core/error.hpp"
#include "core/log.hpp"
#include "hw/interfaces.hpp"
#include "hw/pages.hpp"
#include "hw/socket.hpp"
#include "hw/udp/receiver.hpp"
#include "hw/udp/splicer.hpp"

namespace sluice::hw {
namespace {

constexpr int socket_buffer_bytes = 16 << 20;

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

class UdpDriver final : public Driver {
 public:
  UdpDriver(BoundSocket socket, const RailInfo& info, Pages::Kind pages)
      : socket_(std::move(socket.fd)),
        pool_(udp::Receiver::pool_size + udp::Sender::pool_size, pages),
        receiver_(socket_.get(), pool_.bytes().first(udp::Receiver::pool_size), counters_),
        sender_(socket_.get(), pool_.bytes().subspan(udp::Receiver::pool_size), info.frame_size, info_,
                counters_),
        splicer_(socket_.get(), info.frame_size, sender_) {
    info_ = info;
    info_.driver = "udp";
    info_.address = socket.address;
    info_.receive_bytes = receive_capacity(socket_.get(), info.frame_size);
    info_.hugepages = pool_.huge();
    // Frames are never fragmented and ICMP is not believed: a path that loses large frames sends smaller
    // ones.
    set_option(socket_.get(), IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE);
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
  int wait_descriptor() override { return sender_.backed_up() ? -1 : socket_.get(); }

 private:
  Fd socket_;
  Pages pool_;
  udp::Receiver receiver_;
  udp::Sender sender_;
  udp::Splicer splicer_;
};

Interface choose_interface(const RailSpec& spec) {
  if (spec.gateway || spec.mtu) {
    fail(Errc::invalid_argument,
         "the kernel sets the routes and MTU of its own addresses; use `ip route` and `ip link` instead");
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

std::unique_ptr<Driver> open_udp_rail(const RailSpec& spec, PortRange ports) {
  const RailInfo info = describe_rail(choose_interface(spec));
  BoundSocket socket = bind_udp(info.address.ip, ports);
  grow_buffers(socket.fd.get(), socket_buffer_bytes);
  auto driver = std::make_unique<UdpDriver>(std::move(socket), info, Pages::Kind::huge);
  if (driver->info().receive_bytes < 1 << 20) {
    log::info(
        "udp:{} can hold only {} KiB of arriving frames, which limits bandwidth; raise net.core.rmem_max",
        info.device, driver->info().receive_bytes >> 10);
  }
  return driver;
}

std::unique_ptr<Driver> open_udp(NetAddress bind_to) {
  const RailInfo info{.device = to_string(bind_to.ip), .frame_size = frame_size_for(1500)};
  return std::make_unique<UdpDriver>(bind_udp(bind_to.ip, {bind_to.port, bind_to.port}), info,
                                     Pages::Kind::ordinary);
}

}  // namespace sluice::hw
