// Keeps unreceived messages within bounds. A sender may send only as many as it was allowed, and keeps its
// payloads when told to. One that is held is let through only while the application is stuck without it.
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

  // Counts a message that has come. False if the peer was not allowed to send it.
  [[nodiscard]] bool admit(Remote& peer) { return --peer.intake.left > peer.intake.renew_at || renew(peer); }

  // One more of the peer's messages is waiting.
  void kept(Remote& peer) {
    if (state_.arrival_bytes > byte_mark_ && peer.intake.pace == Pace::free) tell(peer, Pace::announce, 0);
  }

  // A probe found nothing from that peer, or with null, from anyone.
  void missed(Remote* peer) { (peer == nullptr ? missed_anyone_ : peer->intake.missed) = true; }

  // `waiting` says that the application is polling or asleep for news, and not computing. Returns the
  // peers that it is stuck without, but that cannot be let through because the limit is reached.
  std::vector<Peer> tend(bool waiting);
  [[nodiscard]] Instant next_deadline() const;

 private:
  bool renew(Remote& peer);
  void tell(Remote& peer, Pace pace, std::uint32_t more);
  void watch(Remote& peer);
  // With `slack` at 2, the mark is halved, so that a sender is not stopped again at once.
  [[nodiscard]] bool over_share(const Remote& peer, std::size_t slack) const;
  [[nodiscard]] std::uint32_t window() const;
  bool stuck_without(Remote& peer, bool missed_anyone);

  State& state_;
  std::size_t byte_mark_;
  std::size_t message_mark_;
  std::vector<Peer> watched_;  // held, soon to be held again, or not at Pace::free
  bool missed_anyone_ = false;
};

}  // namespace sluice::matching
