// The life of a peer: meeting it, opening a channel on first use, and its end.
#pragma once

#include <vector>

#include "matching/one_sided.hpp"
#include "matching/receiver.hpp"
#include "matching/sender.hpp"

namespace sluice::matching {

class Peers {
 public:
  Peers(State& state, Sender& sender, Receiver& receiver, OneSided& one_sided)
      : state_(state), sender_(sender), receiver_(receiver), one_sided_(one_sided) {}

  Remote& meet_self(const Locator& own);
  Remote& meet(const Locator& locator);

  // Gives the peer a channel if it has none. Returns why nothing can be sent to it, if so.
  Errc reach(Remote& peer);
  // A receive waits for this peer alone, so its death must be noticed even if it never sends.
  void watch(Remote& peer) {
    if (!peer.in && !peer.watched) set_timer(peer, state_.now + watch_delay);
  }

  // From the routes.
  void accepted(Port port, EndpointId id);
  void closed(Port port, Errc cause);

  // Ends a peer at once, and tells it and the application why. Safe inside a route's call.
  void fail(Remote& peer, Errc cause);
  // Fails the peer's operations and drops its messages, then closes once nothing is owed to it.
  void leave(Remote& peer, Errc cause);
  // The same for every peer, and for those that come later.
  void leave_all(Errc cause);

  // What could not be done inside a route's call. Returns the work done.
  std::size_t settle() { return leaving_.empty() && to_close_.empty() ? 0 : settle_now(); }
  void expire();
  [[nodiscard]] Instant next_deadline() const { return timers_.next(); }

  [[nodiscard]] std::size_t count() const { return count_; }

 private:
  // Long enough that the peer usually opens first, and there is one channel rather than two.
  static constexpr Duration watch_delay = std::chrono::milliseconds(100);

  struct Closing {
    Port port;
    Errc cause;
  };

  Remote& add(EndpointId id);
  static void attach(Remote& peer, Port port);
  void set_timer(Remote& peer, Instant when);
  void end_operations(Remote& peer, Errc cause);
  // `told` is the cause that the peer hears.
  void depart(Remote& peer, Errc cause, Errc told);
  std::size_t settle_now();

  State& state_;
  Sender& sender_;
  Receiver& receiver_;
  OneSided& one_sided_;
  Remote* self_ = nullptr;
  std::size_t count_ = 0;  // that have not gone
  std::size_t most_ = 0;
  Errc left_ = Errc::ok;  // after leave_all
  std::vector<Peer> leaving_;
  std::vector<Closing> to_close_;
  TimerHeap timers_;
};

}  // namespace sluice::matching
