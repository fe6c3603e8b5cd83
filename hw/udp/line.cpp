#include "hw/udp/line.hpp"

#include <netinet/udp.h>

#include "hw/udp/port_group.hpp"

namespace sluice::hw::udp {
namespace {

// The longest that another peer's first frame waits for a polling thread.
constexpr Duration turn_interval = std::chrono::microseconds(10);

constexpr int singles_to_stop_cutting = 8;

}  // namespace

Line::Line(Fd socket, Ipv4 ip, std::uint8_t traffic_class) : socket_(std::move(socket)), ip_(ip) {
  if (!socket_) return;
  grow_buffers(socket_.get(), socket_buffer_bytes);
  prepare_to_send(socket_.get(), traffic_class);
}

// Just after a send the answer is furthest away, so a turn is taken early then.
bool Line::yields_turn(Instant now) {
  if (now < last_turn_ + (std::exchange(awaits_answer_, false) ? turn_interval / 2 : turn_interval))
    return false;
  last_turn_ = now;
  return true;
}

void Line::heard_elsewhere(std::span<const Fragment> burst, bool all) {
  const bool peer_alone = burst.empty() || (burst.front().remote == peer_ && burst.back().remote == peer_);
  if (open()) {
    if (!peer_alone) {
      hang_up();
    } else if (!burst.empty()) {
      last_turn_ = {};  // these came before the line opened, and so must any more of them
    }
  } else if (!peer_alone) {
    peer_ = burst.back().remote;
    bursts_ = 0;
  } else if (bursts_ < bursts_to_open) {
    bursts_ += burst.empty() ? 0 : 1;
  } else if (all && socket_) {
    dial();
  }
}

void Line::dial() {
  bursts_ = 0;
  // What slipped in as it last closed is another peer's, and was taken for lost. So is an error.
  clear_error(socket_.get());
  while (recv(socket_.get(), nullptr, 0, 0) >= 0) {
  }
  if (!connect_udp(socket_.get(), peer_)) return;
  phase_ = Phase::open;
  sends_ = true;
  last_turn_ = {};
}

bool Line::hang_up() {
  if (!park(socket_.get(), ip_)) return false;
  phase_ = Phase::closing;
  sends_ = false;
  return true;
}

bool Line::prepare_sleep() {
  bursts_ = 0;
  if (open() && !hang_up()) return false;
  if (!closing()) return true;
  clear_error(socket_.get());
  if (recv(socket_.get(), nullptr, 0, MSG_PEEK) < 0) emptied();
  return true;
}

void Line::sent_one() {
  awaits_answer_ = true;
  if (cutting_for_ != 0 && --cutting_for_ == 0) set_option(socket_.get(), SOL_UDP, UDP_SEGMENT, 0);
}

bool Line::cut_at(std::uint32_t frame_size) {
  if (cutting_for_ == 0 && !set_option(socket_.get(), SOL_UDP, UDP_SEGMENT, frame_size)) return false;
  cutting_for_ = singles_to_stop_cutting;
  return true;
}

}  // namespace sluice::hw::udp
