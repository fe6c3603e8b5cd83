// A second socket on the rail's port, which is connected to a peer for as long as nobody else is heard from.
// The kernel then keeps that peer's route in both directions, where it would look one up for each frame. The
// wire shows no difference. The driver's thread owns it.
#pragma once

#include <span>

#include "core/fd.hpp"
#include "hw/driver.hpp"

namespace sluice::hw::udp {

class Line {
 public:
  // Bursts in a row from one peer, which then gets the line. They repay the system calls many times.
  static constexpr int bursts_to_open = 64;

  // `socket` is parked (see port_group.hpp). Without one, the line never opens.
  Line(Fd socket, Ipv4 ip, std::uint8_t traffic_class);

  [[nodiscard]] int socket() const { return socket_.get(); }
  [[nodiscard]] NetAddress peer() const { return peer_; }

  // Receiving. The peer's frames arrive here while it is open, and those that did wait while it is closing.
  [[nodiscard]] bool open() const { return phase_ == Phase::open; }
  [[nodiscard]] bool closing() const { return phase_ == Phase::closing; }
  void emptied() { phase_ = Phase::parked; }
  // Whether an open line should give the rail's own socket a turn.
  [[nodiscard]] bool yields_turn(Instant now);
  // What a turn of that socket brought, if anything, and whether that was `all` that it held.
  void heard_elsewhere(std::span<const Fragment> burst, bool all);
  // A sleeper watches one socket. False if the line cannot be closed now.
  [[nodiscard]] bool prepare_sleep();

  // Sending.
  [[nodiscard]] bool carries(const Fragment& frame) const {
    return sends_ && frame.remote == peer_ && frame.flow % flow_count == 0;
  }
  void sent_one();
  // Has the socket cut what it is given into frames of that size, with no message to say so.
  [[nodiscard]] bool cut_at(std::uint32_t frame_size);
  // A connected socket reports ICMP errors in place of sending, and those are not believed.
  void stop_sending() { sends_ = false; }

 private:
  enum class Phase : std::uint8_t { parked, open, closing };

  void dial();
  bool hang_up();

  Fd socket_;
  Ipv4 ip_;
  NetAddress peer_;
  Phase phase_ = Phase::parked;
  bool sends_ = false;
  bool awaits_answer_ = false;
  int bursts_ = 0;
  int cutting_for_ = 0;  // so many more single frames, each of which it slows a little
  Instant last_turn_{};
};

}  // namespace sluice::hw::udp
