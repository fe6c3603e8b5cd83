#include "dataplane/setup/connector.hpp"

#include "core/error.hpp"
#include "dataplane/loopback.hpp"

namespace sluice::dataplane {
namespace {

// Hellos from further engines go unanswered until some leave.
constexpr std::size_t max_peerings = 1 << 18;

// How long a stranger's Hello is remembered if nothing follows it.
constexpr Duration stranger_lifetime = std::chrono::seconds(2);

}  // namespace

// Ids start at a random generation, so frames for an earlier run of this engine match nothing.
Connector::Connector(Outbox& outbox)
    : outbox_(outbox), peerings_(static_cast<std::uint32_t>(outbox.draw())) {}

void Connector::handle(const ask::Connect& question, Instant now) {
  const auto known = by_peer_.find(question.peer);
  const ConnectionId id =
      known != by_peer_.end()
          ? known->second
          : add(question.peer, {outbox_.rail_towards(question.remote.ip), question.remote, question.engine});
  Peering& peering = peerings_[id];
  if (peering.confirmed) return;
  peering.wanted = true;
  if (question.peer == outbox_.config().incarnation) {
    peering.at.rail = static_cast<RailIndex>(outbox_.rails().size());
    learn(id, hello_for(id));
    return confirm(id);
  }
  say_hello(id);
  timers_.no_later_than(index_of(id), now + peering.retry.next());
}

void Connector::handle(const ask::Forget& question) {
  const Peering* peering = peerings_.find(question.connection);
  if (peering == nullptr) return;
  reset(peering->at, question.connection, peering->theirs.id, question.cause);
  remove(question.connection);
}

void Connector::on_hello(const ControlFrame& frame, const chunk::Hello& hello, Instant now) {
  const Incarnation self = outbox_.config().incarnation;
  const Incarnation peer = hello.from;
  if (hello.id == ConnectionId{} || peer == self || hello.frame_size < hw::min_frame_size) return;
  if (hello.to != self) return reset(sender_of(frame), {}, hello.id, Errc::peer_died);

  const auto known = by_peer_.find(peer);
  ConnectionId id = known == by_peer_.end() ? ConnectionId{} : known->second;
  if (id != ConnectionId{} && peerings_[id].theirs.id != ConnectionId{}) {
    const std::uint64_t serial = peerings_[id].theirs.serial;
    if (hello.serial < serial) return;
    if (hello.serial > serial) {
      // The peer has started over, so our id may be bound to something that it has forgotten.
      fail(id, Errc::peer_unreachable);
      const auto renewed = by_peer_.find(peer);
      id = renewed == by_peer_.end() ? ConnectionId{} : renewed->second;
    }
  }
  if (hello.echo != ConnectionId{} && hello.echo != id)
    return reset(sender_of(frame), hello.echo, hello.id, Errc::peer_unreachable);
  if (id == ConnectionId{}) {
    if (peerings_.size() >= max_peerings) return;
    id = add(peer, sender_of(frame));
    timers_.no_later_than(index_of(id), now + stranger_lifetime);
  }

  if (peerings_[id].theirs.id == ConnectionId{}) learn(id, hello);
  if (hello.echo == id) confirm(id);
  if (hello.confirmed == 0) say_hello(id);
}

void Connector::on_reset(const ControlFrame& frame, const chunk::Reset& reset) {
  ConnectionId id = reset.receivers_id;
  if (id == ConnectionId{}) {
    const auto found = by_remote_id_.find(key(frame.remote, reset.senders_id));
    if (found != by_remote_id_.end()) id = found->second;
  }
  const Peering* peering = peerings_.find(id);
  if (peering == nullptr) return;
  if (reset.from != peering->peer) return fail(id, Errc::peer_died);
  // Our one id may have met two of the peer's in turn; the end of the other is not our concern.
  if (reset.senders_id == peering->theirs.id) fail(id, untrusted_cause(reset.cause));
}

void Connector::on_stray(const ControlFrame& frame, ConnectionId id) {
  const Peering* peering = peerings_.find(id);
  if (peering == nullptr) return reset(sender_of(frame), id, {}, Errc::peer_unreachable);
  // The peer's last Hello was lost or is late. Asking for it again is quicker than the timer.
  if (!peering->confirmed) say_hello(id);
}

void Connector::expire(Instant now) {
  while (timers_.next() <= now) {
    const ConnectionId id = peerings_.id_at(timers_.pop());
    Peering& peering = peerings_[id];
    if (!peering.wanted) {
      remove(id);
    } else if (peering.retry.outlasted(outbox_.config().timeout)) {
      outbox_.decide(decide::Unreachable{peering.peer, Errc::peer_unreachable});
      remove(id);
    } else {
      say_hello(id);
      timers_.no_later_than(index_of(id), now + peering.retry.next());
    }
  }
}

ConnectionId Connector::add(Incarnation peer, const Destination& at) {
  return by_peer_[peer] = peerings_.emplace(peer, at, ++serial_, outbox_.draw()).id;
}

void Connector::remove(ConnectionId id) {
  const Peering& peering = peerings_[id];
  by_peer_.erase(peering.peer);
  by_remote_id_.erase(key(peering.at.remote, peering.theirs.id));
  timers_.cancel(index_of(id));
  peerings_.erase(id);
}

void Connector::fail(ConnectionId id, Errc cause) {
  const Peering old = peerings_[id];
  remove(id);
  if (old.confirmed) {
    outbox_.decide(decide::Broken{id, cause});
  } else if (old.wanted && cause != Errc::peer_unreachable) {
    outbox_.decide(decide::Unreachable{old.peer, cause});
  } else if (old.wanted) {
    // The peer lives and has only lost track, so try again under a new id, with the time that is left.
    const ConnectionId fresh = add(old.peer, old.at);
    peerings_[fresh].wanted = true;
    peerings_[fresh].retry = old.retry;
    timers_.no_later_than(index_of(fresh), Instant{});
  }
}

void Connector::learn(ConnectionId id, const chunk::Hello& hello) {
  peerings_[id].theirs = hello;
  by_remote_id_[key(peerings_[id].at.remote, hello.id)] = id;
}

void Connector::confirm(ConnectionId id) {
  Peering& peering = peerings_[id];
  if (std::exchange(peering.confirmed, true)) return;
  timers_.cancel(index_of(id));
  const std::uint32_t their_frame_size = peering.theirs.frame_size;
  outbox_.decide(
      decide::Established{.local_id = id,
                          .remote_id = peering.theirs.id,
                          .peer = peering.peer,
                          .rail = peering.at.rail,
                          .remote = peering.at.remote,
                          .remote_engine = peering.at.engine,
                          .local_challenge = peering.challenge,
                          .remote_challenge = peering.theirs.challenge,
                          .frame_size = std::min(std::uint32_t{hello_for(id).frame_size}, their_frame_size),
                          .remote_receive_bytes = peering.theirs.receive_bytes});
}

chunk::Hello Connector::hello_for(ConnectionId id) const {
  const Peering& peering = peerings_[id];
  const bool looped = peering.at.rail == outbox_.rails().size();
  return {.from = outbox_.config().incarnation,
          .to = peering.peer,
          .id = id,
          .echo = peering.theirs.id,
          .serial = peering.serial,
          .challenge = peering.challenge,
          .frame_size = looped ? hw::max_frame_size : outbox_.rails()[peering.at.rail].frame_size,
          .receive_bytes = looped ? Loopback::window_bytes : outbox_.rails()[peering.at.rail].receive_bytes,
          .confirmed = peering.confirmed};
}

void Connector::say_hello(ConnectionId id) { outbox_.send(peerings_[id].at, hello_for(id)); }

void Connector::reset(const Destination& to, ConnectionId ours, ConnectionId theirs, Errc cause) {
  if (to.rail == outbox_.rails().size()) return;  // the loopback's other end is this one
  outbox_.send(to, chunk::Reset{outbox_.config().incarnation, ours, theirs, cause});
}

}  // namespace sluice::dataplane
