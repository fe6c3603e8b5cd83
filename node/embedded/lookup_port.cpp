#include "node/embedded/lookup_port.hpp"

#include "core/error.hpp"
#include "dataplane/wire/frame.hpp"
#include "hw/udp/udp_driver.hpp"

namespace sluice::node {

LookupPort::LookupPort(Ipv4 ip) try : driver_(hw::open_udp({ip, default_port})) {
} catch (const Error& error) {
  if (error.code() != Errc::name_in_use) throw;
  fail(
      Errc::name_in_use,
      "cannot publish: something else answers on {}:{}; attach to it if it is a daemon, or set Options::port",
      to_string(ip), default_port);
}

std::size_t LookupPort::receive(dataplane::Handshaker& handshaker, Instant now) {
  const std::span<const hw::Fragment> burst = driver_->receive();
  for (const hw::Fragment& fragment : burst) {
    Bytes body(fragment.data, fragment.size);
    dataplane::FrameHeader header;
    if (!take_verified_header(body, header) || (header.flags & dataplane::frame_flag::control) == 0) continue;
    handshaker.handle(dataplane::ControlFrame::copy_of(rail, fragment, fragment.size), now);
  }
  return burst.size();
}

void LookupPort::send(const dataplane::ControlFrame& frame) {
  const std::span<hw::Fragment> burst = driver_->reserve();
  if (burst.empty()) return;
  frame.write_to(burst[0]);
  driver_->transmit(1);
}

}  // namespace sluice::node
