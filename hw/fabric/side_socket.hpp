// The kernel UDP socket that gives a fabric rail its address. The driver's thread owns it.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "hw/socket.hpp"

namespace sluice::hw::fabric {

class SideSocket {
 public:
  static constexpr std::size_t burst = 16;

  // `rail` is only read to name the rail in the log.
  SideSocket(BoundSocket socket, const RailInfo& rail, RailCounters& counters);

  [[nodiscard]] int descriptor() const { return socket_.get(); }

  // The kernel fragments what its MTU does not hold, since the fabric's frames may be the larger.
  void send(NetAddress remote, Bytes datagram, Instant now);

  // Good until the next call.
  std::span<const Fragment> receive(Instant now);

  // A system call at every poll would cost more than the fabric does. So it is read at each tick of the
  // clock, and at every poll only while it is in use.
  [[nodiscard]] bool due(Instant now) const { return now != read_at_ || now < busy_until_; }

 private:
  Fd socket_;
  const RailInfo& rail_;
  RailCounters& counters_;
  SendFailures failures_;
  Instant read_at_{};
  Instant busy_until_{};
  std::vector<std::byte> space_;
  std::array<Fragment, burst> arrived_{};
};

}  // namespace sluice::hw::fabric
