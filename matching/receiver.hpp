// The receiving half of the eager and rendezvous protocols.
#pragma once

#include <vector>

#include "matching/state.hpp"
#include "matching/throttle.hpp"

namespace sluice::matching {

class Receiver {
 public:
  Receiver(State& state, Throttle& throttle) : state_(state), throttle_(throttle) {}

  // A message or an announcement has come. An error is the peer's end.
  [[gnu::always_inline]] Errc arrive(Remote& peer, const Envelope& envelope, Bytes payload) {
    if (!throttle_.admit(peer)) return Errc::protocol_violation;
    auto* const receive = static_cast<Receive*>(state_.find_posted(peer, envelope.lane, envelope.tag));
    // The calls get copies, so that the envelope can stay in registers.
    if (receive == nullptr) return keep(peer, Envelope(envelope), payload);
    if (!receive->bare || envelope.send != Ticket{}) {
      match(unpost(*receive), peer, Envelope(envelope), payload);
      return Errc::ok;
    }
    state_.posted.erase(*receive);
    complete(receive->context, receive->target, peer, envelope, payload);
    state_.bare_receives.erase_value(*receive);
    return Errc::ok;
  }

  // The same for a notice that wants no receive.
  Errc complete_notice(Remote& peer, const Envelope& envelope);

  // Gives a waiting message to a receive.
  void take(Operation& receive, Arrival& arrival);
  // The same for a receive that ends in a completion. One that finds its message whole has no ticket.
  Ticket take(Context context, const Buffer& buffer, Arrival& arrival);
  void claim(Arrival& arrival);
  // Frees a waiting message, and tells its sender `verdict` if that is waiting.
  void discard(Arrival& arrival, Errc verdict);
  // Frees those of the peer's messages that can no longer be pulled.
  void drop_announced(Remote& peer, Errc cause);

  // Ends a receive at once, and tells the peer if it had matched.
  void abort(Receive& receive, Errc cause);

  void filled(Ticket ticket);
  void sink_failed(Ticket ticket);
  // Asks again for sinks that a route had refused. Returns the work done.
  std::size_t retry();
  [[nodiscard]] bool starved() const { return !starved_.empty(); }

  bool on(Remote& peer, const record::Withdraw& withdraw);
  bool on(Remote& peer, const record::Abandon& abandon);

  static Status status_of(const Remote& peer, const Envelope& envelope, Errc error = Errc::ok) {
    return {error,         error == Errc::truncated || error == Errc::device_failure,
            peer.handle,   envelope.tag,
            envelope.size, envelope.has_immediate ? std::optional(envelope.immediate) : std::nullopt};
  }

 private:
  [[gnu::always_inline]] static Errc place(const Buffer& buffer, const Envelope& envelope, Bytes payload) {
    if (!copy(buffer, payload, std::min(payload.size(), buffer.size()))) return Errc::device_failure;
    return envelope.size > buffer.size() ? Errc::truncated : Errc::ok;
  }

  // Ends a receive that has no operation with a whole message.
  [[gnu::always_inline]] void complete(Context context, const Buffer& buffer, const Remote& peer,
                                       const Envelope& envelope, Bytes payload) {
    const Errc error = place(buffer, envelope, payload);
    state_.complete(Completion::Kind::receive, context) = status_of(peer, envelope, error);
  }

  // Takes a posted receive out of matching, and gives it an operation if it is bare.
  Operation& unpost(Receive& receive);
  void match(Operation& receive, Remote& peer, const Envelope& envelope, Bytes payload);
  Errc keep(Remote& peer, const Envelope& envelope, Bytes payload);
  void release(Arrival& arrival);
  void lose(Arrival& arrival, Errc cause);
  void begin_pulling(Operation& receive, Remote& peer, Ticket send, std::size_t head);
  void advance(Operation& receive);
  // Opens what sinks it can, and completes the receive if nothing is left. False if it is starved.
  bool pull(Operation& receive);

  State& state_;
  Throttle& throttle_;
  std::vector<Peer> starved_;  // those with a starved receive
};

}  // namespace sluice::matching
