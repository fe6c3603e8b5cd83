// Keeps unreceived messages within bounds, by telling senders first to keep their payloads and then to
// wait. Those who wait are let through only while the application seems to need a message from behind.
#pragma once

#include <vector>

#include "matching/state.hpp"

namespace sluice::matching {

class Throttle {
 public:
  explicit Throttle(State& state)
      : state_(state),
        // The rest of each budget is for what is already on its way.
        byte_mark_(state.config.unexpected_bytes / 2),
        message_mark_(state.config.unexpected_messages / 16) {}

  // One more of the peer's messages is waiting.
  void kept(Remote& peer) {
    if (state_.arrival_bytes > byte_mark_ || state_.arrivals.size() > message_mark_) restrain(peer);
  }

  void consumed() { consumed_ = true; }
  void missed() { missed_ = true; }  // a probe found nothing

  void tend();
  [[nodiscard]] Instant next_deadline() const;

 private:
  void restrain(Remote& peer);
  // With `slack` at 2, the marks are halved, so that a sender is not stopped again at once.
  [[nodiscard]] Pace pace_for(const Remote& peer, std::size_t slack) const;

  State& state_;
  std::size_t byte_mark_;
  std::size_t message_mark_;
  std::vector<Peer> restrained_;
  bool consumed_ = false;
  bool missed_ = false;
  Instant last_consumed_{};
};

}  // namespace sluice::matching
