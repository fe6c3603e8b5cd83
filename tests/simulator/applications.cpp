#include "tests/simulator/applications.hpp"

#include <gtest/gtest.h>

#include <cmath>

namespace sluice::test {
namespace {

using matching::Report;

constexpr Tag stream_tag{101};
constexpr Tag ping_tag{102};
constexpr Tag pong_tag{103};

bool succeeded(const Status& status) {
  EXPECT_EQ(status.error, Errc::ok);
  return status.ok();
}

}  // namespace

Stream::Stream(Node& from, Node& to, std::size_t size, std::size_t depth)
    : message_(pattern(size, 1)), received_(size) {
  const auto send = [this, &from, peer = from.connect(to)] {
    from.exchange.send(Report::completion, sent_, peer, stream_tag, message_, {});
  };
  const auto receive = [this, &to, peer = to.connect(from)] {
    to.exchange.receive(Report::completion, arrived_, peer, stream_tag, received_, never);
  };
  sent_ = from.on_completion([this, send](const Status& status) {
    if (succeeded(status) && !stopped_) send();
  });
  arrived_ = to.on_completion([this, receive](const Status& status) {
    bytes_ += status.size;
    if (succeeded(status)) receive();
  });
  for (std::size_t count = 0; count < depth; ++count) {
    receive();
    send();
  }
}

PingPong::PingPong(Node& from, Node& to) {
  const Context ignored_there = to.on_completion([](const Status&) {});
  const Context ignored_here = from.on_completion([](const Status&) {});
  const auto ping = [this, &from, ignored_here, peer = from.connect(to)] {
    sent_at_ = Network::now();
    from.exchange.receive(Report::completion, ponged_, peer, pong_tag, word_, never);
    from.exchange.send(Report::completion, ignored_here, peer, ping_tag, word_, {});
  };
  const Peer back = to.connect(from);
  const auto listen = [this, &to, back] {
    to.exchange.receive(Report::completion, pinged_, back, ping_tag, word_, never);
  };
  ponged_ = from.on_completion([this, ping](const Status& status) {
    round_trips_.push_back(Network::now() - sent_at_);
    if (succeeded(status)) ping();
  });
  pinged_ = to.on_completion([this, &to, ignored_there, back, listen](const Status& status) {
    if (!succeeded(status)) return;
    listen();
    to.exchange.send(Report::completion, ignored_there, back, pong_tag, word_, {});
  });
  listen();
  ping();
}

Duration PingPong::take_quantile(double share) {
  std::vector<Duration> all = std::exchange(round_trips_, {});
  all.push_back(Network::now() - sent_at_);
  std::ranges::sort(all);
  return all[static_cast<std::size_t>(std::ceil(share * static_cast<double>(all.size()))) - 1];
}

TcpEnd::TcpEnd(Network& network, Ipv4 ip, const RailSettings& settings)
    : rail_(network.make_rail({ip, default_port}, settings)) {}

bool TcpEnd::send(NetAddress to, const Segment& segment, std::uint32_t size) {
  const std::span<hw::Fragment> room = rail_->reserve();
  if (room.empty()) return false;
  store(room[0].data, segment);
  room[0].size = size;
  room[0].remote = to;
  rail_->transmit(1);
  return true;
}

void TcpEnd::begin_epoch(double kept) {
  peak_ = window_;
  kept_ = kept;
  window_ = std::max(kept * window_, 2.0);
  lost_at_ = Network::now();
}

void TcpEnd::acknowledged(const Segment& segment) {
  heard_at_ = Network::now();
  const Duration round_trip = heard_at_ - segment.sent;
  lowest_ = std::min(lowest_, round_trip);
  const bool cubic = kind_ == TcpKind::cubic;
  if (segment.number > acknowledged_end_ && acknowledged_end_ >= recovery_end_) {
    begin_epoch(cubic ? 0.7 : 0.5);
    recovery_end_ = next_;
  } else if (peak_ == 0) {
    window_ += 1;
    const bool slow = round_trip > lowest_ + std::clamp<Duration>(lowest_ / 8, 4ms, 16ms);
    slow_answers_ = slow ? slow_answers_ + 1 : 0;
    if (cubic && window_ >= 16 && slow_answers_ >= 8) begin_epoch(1);
  } else if (segment.number >= recovery_end_) {
    const double seconds = std::chrono::duration<double>(Network::now() - lost_at_).count();
    const double curve = peak_ + 0.4 * std::pow(seconds - std::cbrt(peak_ * (1 - kept_) / 0.4), 3);
    window_ += (cubic ? std::clamp(curve - window_, 0.53, window_ / 2) : 1) / window_;
  }
  acknowledged_end_ = std::max(acknowledged_end_, segment.number + 1);
}

Instant TcpEnd::step() {
  constexpr Duration retransmission_timeout = 200ms;
  constexpr std::uint32_t ack_size = 32;
  const std::span<const hw::Fragment> burst = rail_->receive();
  for (const hw::Fragment& frame : burst) {
    if (frame.size == ack_size) {
      acknowledged(load<Segment>(frame.data));
    } else {
      received_bytes_ += frame.size;
      send(frame.remote, load<Segment>(frame.data), ack_size);
    }
  }
  const bool sending = peer_ != NetAddress{};
  if (sending && Network::now() >= heard_at_ + retransmission_timeout) {
    heard_at_ = Network::now();
    if (send(peer_, {next_, Network::now()}, rail_->info().frame_size)) ++next_;
  }
  while (sending && static_cast<double>(next_ - acknowledged_end_) < window_ &&
         send(peer_, {next_, Network::now()}, rail_->info().frame_size)) {
    ++next_;
  }
  return !burst.empty() ? Network::now() : sending ? heard_at_ + retransmission_timeout : never;
}

}  // namespace sluice::test
