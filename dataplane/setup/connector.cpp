#include "dataplane/setup/connector.hpp"

#include "core/error.hpp"
#include "dataplane/loopback.hpp"

namespace sluice::dataplane {
namespace {

// Hellos from further engines go unanswered until some leave.
constexpr std::size_t max_peerings = 1 << 18;

// A flood of Hellos pushes out only those that have proved nothing, and an honest one needs a round trip.
constexpr std::size_t max_strangers = 1 << 14;

constexpr Duration silence_to_try_other_rails = std::chrono::milliseconds(10);

// How often a peer is asked whether it still has a connection.
constexpr Duration doubt_interval = std::chrono::milliseconds(2);

}  // namespace

// Ids start at a random generation, so frames for an earlier run of this engine match nothing.
Connector::Connector(Outbox& outbox, const Gate& gate)
    : outbox_(outbox), gate_(gate), peerings_(static_cast<std::uint32_t>(outbox.draw())) {
  const std::size_t count = std::min(outbox.rails().size(), max_paths);
  std::transform(outbox.rails().begin(), outbox.rails().begin() + count, offers_.begin(), offer_of);
}

void Connector::handle(const ask::Connect& question, Instant now) {
  const ConnectionId known = find(question.peer);
  if (known != ConnectionId{} && peerings_[known].confirmed) return;
  if (question.peer == outbox_.config().incarnation) {
    const ConnectionId id = add(question.peer, now);
    peerings_[id].at = {.rail = outbox_.local_rail(), .engine = outbox_.config().index};
    peerings_[id].their_id = id;
    return confirm(id, hello_for(id, peerings_[id].at));
  }
  const auto [attempt, added] = attempt_by_site_.try_emplace(key(question.peer, question.site));
  if (!added) return;
  attempt->second = attempts_.emplace(question).id;
  try_again(attempt->second, now);
}

void Connector::handle(const ask::Forget& question) {
  const Peering* peering = peerings_.find(question.connection);
  if (peering == nullptr) return;
  if (peering->peer != outbox_.config().incarnation) {
    reset(peering->at, question.connection, peering->their_id, question.cause);
  }
  remove(question.connection);
}

void Connector::on_hello(const ControlFrame& frame, const chunk::Hello& hello, Instant now) {
  const Incarnation self = outbox_.config().incarnation;
  const Incarnation peer = hello.from;
  if (hello.id == ConnectionId{} || hello.sent_on >= max_paths) return;
  const chunk::RailOffer offer = hello.rails[hello.sent_on];
  if (offer.frame_size < hw::min_frame_size) return;
  const Destination sender = sender_of(frame, hello.flow, offer.port);
  if (hello.to != self) return deny_incarnation(sender, frame, hello);
  if (peer == self) return;

  ConnectionId id = find(peer);
  if (id != ConnectionId{} && peerings_[id].their_id != ConnectionId{}) {
    if (hello.serial < peerings_[id].their_serial) return;
    if (hello.serial > peerings_[id].their_serial) {
      // The peer has started over, so our id may be bound to something that it has forgotten.
      fail(std::exchange(id, {}), Errc::peer_unreachable);
    }
  }
  if (hello.echo != ConnectionId{} && hello.echo != id)
    return reset(sender, hello.echo, hello.id, Errc::peer_unreachable);
  if (id == ConnectionId{}) id = admit_stranger(peer, now);
  if (id == ConnectionId{}) return;

  Peering& peering = peerings_[id];
  if (peering.their_id == ConnectionId{}) {
    peering.their_id = hello.id;
    peering.their_serial = hello.serial;
  }
  if (!peering.confirmed) {
    peering.at = sender;
    if (hello.echo == id) confirm(id, hello);
  }
  if (hello.confirmed == 0) say_hello(id, sender);
}

void Connector::on_reset(const ControlFrame& frame, const chunk::Reset& reset, Bytes rest, Instant now) {
  ConnectionId id = reset.receivers_id;
  if (id == ConnectionId{}) {
    const auto found = by_remote_id_.find(key(frame.remote, reset.senders_id));
    if (found != by_remote_id_.end()) id = found->second;
  }
  const Peering* peering = peerings_.find(id);
  if (peering == nullptr) return;
  const bool names_both_ends = reset.from == peering->peer && reset.receivers_id != ConnectionId{};
  if (outbox_.seals(frame.rail) && !names_both_ends) return on_sealed_reset(id, frame, reset, rest, now);
  if (reset.from == peering->peer) {
    // Our one id may have met two of the peer's in turn; the end of the other is not our concern.
    if (reset.senders_id == peering->their_id) fail(id, untrusted_cause(reset.cause));
  } else if (!peering->confirmed) {
    on_wrong_peer(peering->peer, {frame.remote, frame.source_engine()});
  } else if (reset.receivers_id == ConnectionId{}) {
    // Unlike the late answer to a Hello that went astray, this came from where the peer was.
    fail(id, Errc::peer_died);
  }
}

// Anyone can have a node seal a Reset, by sending it a made-up data frame or someone else's Hello. So the
// first kind only makes us ask the peer, and the second counts only if the Hello arrived where it was sent.
void Connector::on_sealed_reset(ConnectionId id, const ControlFrame& frame, const chunk::Reset& reset,
                                Bytes rest, Instant now) {
  Peering& peering = peerings_[id];
  if (reset.receivers_id == ConnectionId{}) {
    if (now < peering.next_doubt) return;
    peering.next_doubt = now + doubt_interval;
    chunk::Hello question = hello_for(id, peering.at);
    question.confirmed = 0;
    return outbox_.send(peering.at, question);
  }
  chunk::Place place;
  if (!take(rest, place)) return;
  const NetAddress address{place.ip, place.port};
  if (!peering.confirmed) {
    on_wrong_peer(peering.peer, {address, frame.source_engine()});
  } else if (address == peering.at.remote && place.engine == peering.at.engine) {
    fail(id, Errc::peer_died);
  }
}

void Connector::deny_incarnation(const Destination& to, const ControlFrame& frame,
                                 const chunk::Hello& hello) {
  const NetAddress here =
      frame.rail < outbox_.local_rail() ? outbox_.rails()[frame.rail].address : NetAddress{};
  const chunk::Place place{here.ip, here.port, destination_engine(frame.bytes)};
  outbox_.send(to, chunk::Reset{outbox_.config().incarnation, {}, hello.id, Errc::peer_died},
               std::as_bytes(std::span(&place, 1)));
}

void Connector::on_stray(const ControlFrame& frame, ConnectionId id) {
  Peering* peering = peerings_.find(id);
  if (peering == nullptr) return reset(sender_of(frame), id, {}, Errc::peer_unreachable);
  if (peering->confirmed || peering->their_id == ConnectionId{}) return;
  if (frame.size < hello_frame_size + (outbox_.seals(peering->at.rail) ? tag_size : 0)) return;
  // The peer's last Hello was lost or is late, and it will say no more of them unless we ask.
  Destination to = peering->at;
  if (frame.rail != to.rail && to.rail != outbox_.local_rail()) {
    to = {frame.rail, frame.remote, to.engine};  // the rail of its Hello may have failed
  } else if (frame.remote != to.remote && to.rail != outbox_.local_rail()) {
    to.flow = ++peering->detours % flow_count;  // when it is trying other ways, the fault may be on ours
  }
  say_hello(id, to);
}

void Connector::expire(Instant now) {
  while (attempt_timers_.next() <= now) {
    const AttemptId id = attempts_.id_at(attempt_timers_.pop());
    const auto& [question, retry] = attempts_[id];
    const bool refused = gate_.refused_by(question.site.remote, now);
    if (retry.outlasted(outbox_.config().timeout) || (refused && retry.outlasted(Gate::grace))) {
      end_attempt(id, refused ? Errc::key_mismatch : Errc::peer_unreachable);
    } else {
      try_again(id, now);
    }
  }
  while (peering_timers_.next() <= now) {
    const ConnectionId id = peerings_.id_at(peering_timers_.pop());
    if (first_attempt(peerings_[id].peer) == AttemptId{}) {
      remove(id);
    } else {
      peering_timers_.no_later_than(index_of(id), now + unconfirmed_lifetime);
    }
  }
}

void Connector::try_again(AttemptId id, Instant now) {
  auto& [question, retry] = attempts_[id];
  ConnectionId peering = find(question.peer);
  if (peering == ConnectionId{}) peering = add(question.peer, now);
  befriend(peering);
  const RailIndex rail = rail_for(question);
  const std::uint8_t flow = rail == outbox_.local_rail() ? 0 : retry.flow();
  say_hello(peering, {rail, question.site.remote, question.site.engine, flow});
  if (rail != outbox_.local_rail() && retry.waited() >= silence_to_try_other_rails) {
    for (RailIndex other = 0; other < std::min<std::size_t>(outbox_.local_rail(), max_paths); ++other) {
      const auto twin = twin_address(offer_of(outbox_.rails()[rail]), offers_[other], question.site.remote);
      if (twin) say_hello(peering, {other, *twin, question.site.engine, flow});
    }
  }
  attempt_timers_.no_later_than(index_of(id), now + retry.next());
}

void Connector::end_attempt(AttemptId id, Errc failure) {
  const ask::Connect& question = attempts_[id].question;
  if (failure != Errc::ok) outbox_.decide(decide::Unreachable{question.peer, question.site, failure});
  attempt_by_site_.erase(key(question.peer, question.site));
  attempt_timers_.cancel(index_of(id));
  attempts_.erase(id);
}

Connector::AttemptId Connector::first_attempt(Incarnation peer) const {
  const auto found = attempt_by_site_.lower_bound(key(peer, {}));
  return found != attempt_by_site_.end() && std::get<Incarnation>(found->first) == peer ? found->second
                                                                                        : AttemptId{};
}

// Another engine answers there. A node that has fewer engines than it had answers with one that it does have.
void Connector::on_wrong_peer(Incarnation wanted, Site site) {
  auto found = attempt_by_site_.find(key(wanted, site));
  if (found == attempt_by_site_.end()) {
    const auto first = attempt_by_site_.lower_bound(key(wanted, {site.remote, 0}));
    const auto end = attempt_by_site_.upper_bound(key(wanted, {site.remote, 0xff}));
    if (first != end && std::next(first) == end && std::get<EngineIndex>(first->first) > site.engine)
      found = first;
  }
  if (found != attempt_by_site_.end()) end_attempt(found->second, Errc::peer_died);
}

ConnectionId Connector::find(Incarnation peer) const {
  const auto found = by_peer_.find(peer);
  return found == by_peer_.end() ? ConnectionId{} : found->second;
}

ConnectionId Connector::add(Incarnation peer, Instant now) {
  const ConnectionId id = by_peer_[peer] = peerings_.emplace(peer, ++serial_, outbox_.draw()).id;
  peering_timers_.no_later_than(index_of(id), now + unconfirmed_lifetime);
  return id;
}

ConnectionId Connector::admit_stranger(Incarnation peer, Instant now) {
  if (stranger_count_ >= max_strangers) remove(peerings_.id_at(strangers_.front()));
  if (peerings_.size() >= max_peerings) return {};
  const ConnectionId id = add(peer, now);
  strangers_.push_back(peerings_, index_of(id));
  ++stranger_count_;
  return id;
}

void Connector::befriend(ConnectionId id) {
  if (peerings_[id].in_strangers.listed()) --stranger_count_;
  strangers_.erase(peerings_, index_of(id));
}

void Connector::remove(ConnectionId id) {
  const Peering& peering = peerings_[id];
  befriend(id);
  by_peer_.erase(peering.peer);
  if (peering.confirmed) by_remote_id_.erase(key(peering.at.remote, peering.their_id));
  peering_timers_.cancel(index_of(id));
  peerings_.erase(id);
}

// If the peer lives and has only lost track, attempts go on under a new id, with the time that they have
// left.
void Connector::fail(ConnectionId id, Errc cause) {
  const Incarnation peer = peerings_[id].peer;
  if (peerings_[id].confirmed) outbox_.decide(decide::Broken{id, cause});
  remove(id);
  if (cause == Errc::peer_unreachable) return;
  while (first_attempt(peer) != AttemptId{}) end_attempt(first_attempt(peer), cause);
}

void Connector::confirm(ConnectionId id, const chunk::Hello& hello) {
  Peering& peering = peerings_[id];
  peering.confirmed = true;
  befriend(id);
  peering_timers_.cancel(index_of(id));
  by_remote_id_[key(peering.at.remote, peering.their_id)] = id;
  while (first_attempt(peering.peer) != AttemptId{}) end_attempt(first_attempt(peering.peer), Errc::ok);

  const chunk::Hello ours = hello_for(id, peering.at);
  const chunk::RailOffer theirs = hello.rails[hello.sent_on];
  const PathPlan handshake{peering.at.remote, peering.at.rail,
                           common_frame_size(ours.rails[ours.sent_on], theirs), theirs.receive_bytes};
  const bool we_are_first = outbox_.config().incarnation < peering.peer;
  const bool alone = peering.at.rail >= std::min<std::size_t>(outbox_.local_rail(), max_paths);
  outbox_.decide(decide::Established{
      .local_id = id,
      .remote_id = peering.their_id,
      .peer = peering.peer,
      .remote_engine = peering.at.engine,
      .local_challenge = peering.challenge,
      .remote_challenge = hello.challenge,
      .plans = alone ? PathPlans{{handshake}, 1}
                     : pair_rails(ours.rails, hello.rails, we_are_first, handshake, hello.sent_on)});
}

RailIndex Connector::rail_for(const ask::Connect& question) const {
  const auto is_there = [&](const hw::RailInfo& rail) { return rail.address == question.site.remote; };
  return std::ranges::any_of(outbox_.rails(), is_there) ? outbox_.local_rail()
                                                        : outbox_.rail_towards(question.site.remote.ip);
}

chunk::Hello Connector::hello_for(ConnectionId id, const Destination& to) const {
  const Peering& peering = peerings_[id];
  chunk::Hello hello{.from = outbox_.config().incarnation,
                     .to = peering.peer,
                     .id = id,
                     .echo = peering.their_id,
                     .serial = peering.serial,
                     .challenge = peering.challenge,
                     .confirmed = peering.confirmed,
                     .flow = to.flow};
  // The local rail, and one past those that a Hello can list, offer only themselves.
  if (to.rail == outbox_.local_rail()) {
    hello.rails[0] = {.frame_size = hw::max_frame_size, .receive_bytes = Loopback::window_bytes};
  } else if (to.rail >= max_paths) {
    hello.rails[0] = offer_of(outbox_.rails()[to.rail]);
  } else {
    hello.rails = offers_;
    hello.sent_on = to.rail;
  }
  return hello;
}

void Connector::reset(const Destination& to, ConnectionId ours, ConnectionId theirs, Errc cause) {
  outbox_.send(to, chunk::Reset{outbox_.config().incarnation, ours, theirs, cause});
}

}  // namespace sluice::dataplane
