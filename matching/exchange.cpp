#include "matching/exchange.hpp"

namespace sluice::matching {
namespace {

// A route may have a sink to spare again without anything to wake the endpoint for.
constexpr Duration sink_retry_interval = std::chrono::milliseconds(1);

}  // namespace

using Stage = Operation::Stage;

void Exchange::add_route(WayKind kind, Route& route, Stager* stager) {
  state_.ways[raw(kind)].stager = stager;
  state_.ways[raw(kind)].route = &route;
  state_.ways[raw(kind)].limits = route.limits();
  one_sided_.serve(state_.ways[raw(kind)]);
}

void Exchange::disconnect(Peer handle) {
  if (Remote* peer = state_.peers.find(handle)) peers_.leave(*peer, Errc::unknown_peer);
}

std::string Exchange::carrier(Peer handle) const {
  const Remote* peer = state_.peers.find(handle);
  return peer != nullptr && peer->out ? peer->out.way->route->carrier(peer->out.channel) : "";
}

Errc Exchange::refusal(const Remote* peer) const {
  if (halted_ != Errc::ok) return halted_;
  return peer == nullptr ? Errc::unknown_peer : Errc::ok;
}

Errc Exchange::reach(Remote* peer) {
  const Errc error = refusal(peer);
  return error == Errc::ok ? peers_.reach(*peer) : error;
}

Ticket Exchange::send(Report report, Context context, Peer handle, Tag tag, const ConstBuffer& message,
                      const SendOptions& options) {
  Remote* const peer = state_.peers.find(handle);
  const Errc error = reach(peer);
  Operation& send = state_.begin(Completion::Kind::send, report, context);
  const Ticket ticket = send.ticket;
  send.status = {.peer = handle, .tag = tag, .size = message.size(), .immediate = options.immediate};
  if (error != Errc::ok) {
    state_.end(send, error);
    return ticket;
  }
  send.source = message;
  send.lane = options.lane;
  send.synchronous = options.synchronous;
  send.delivered = options.delivered;
  state_.set_deadline(send, options.deadline);
  sender_.start(send, *peer);
  return ticket;
}

[[gnu::noinline]] Errc Exchange::try_send(Peer handle, Tag tag, const ConstBuffer& message,
                                          const SendOptions& options) {
  Remote* const peer = state_.peers.find(handle);
  const Errc error = reach(peer);
  return error == Errc::ok ? sender_.try_send(*peer, tag, message, options) : error;
}

[[gnu::noinline]] Ticket Exchange::receive(Report report, Context context, Peer source, const Filter& filter,
                                           const Buffer& buffer, Deadline deadline) {
  Remote* const peer = state_.peers.find(source);
  Errc error = source == any_peer ? halted_ : refusal(peer);
  Arrival* const found = error == Errc::ok ? find_unexpected(peer, filter) : nullptr;
  Operation& receive = state_.begin(Completion::Kind::receive, report, context);
  const Ticket ticket = receive.ticket;
  receive.target = fresh_copy(buffer);
  receive.status.peer = source;
  receive.status.tag = Tag{raw(filter.tag) & filter.mask};
  state_.set_deadline(receive, deadline);
  if (error == Errc::ok && peer != nullptr)
    error = peer->phase == Remote::Phase::live ? Errc::ok : peer->cause;
  if (found != nullptr) {
    receiver_.take(receive, *found);
  } else if (error == Errc::ok) [[likely]] {
    receive.stage = Stage::posted;
    post(receive, peer, filter);
  } else {
    state_.end(receive, error);
  }
  return ticket;
}

Ticket Exchange::receive(Report report, Context context, Message::Id id, const Buffer& buffer) {
  Operation& receive = state_.begin(Completion::Kind::receive, report, context);
  const Ticket ticket = receive.ticket;
  receive.target = buffer;
  Arrival* const arrival = state_.arrivals.find(id);
  if (arrival != nullptr && arrival->claimed) {
    receiver_.take(receive, *arrival);
  } else {
    state_.end(receive, halted_ != Errc::ok ? halted_ : Errc::invalid_argument);
  }
  return ticket;
}

std::optional<Message> Exchange::probe(Peer source, const Filter& filter) {
  Remote* const peer = state_.peers.find(source);
  Errc error = source == any_peer ? halted_ : refusal(peer);
  if (error == Errc::ok) {
    if (const Arrival* const found = find_unexpected(peer, filter)) {
      return Message{found->id, Receiver::status_of(state_.peers.at(found->source), found->envelope)};
    }
    if (peer == nullptr || peer->phase == Remote::Phase::live) {
      if (peer != nullptr) peers_.watch(*peer);
      throttle_.missed(peer);
      return std::nullopt;
    }
    error = peer->cause;
  }
  return Message{.status = {.error = error, .peer = source, .tag = filter.tag}};
}

void Exchange::discard(Message::Id id) {
  Arrival* const arrival = state_.arrivals.find(id);
  if (arrival != nullptr && arrival->claimed) receiver_.discard(*arrival, Errc::ok);
}

Ticket Exchange::access(Report report, Context context, const rma::Step& whole, const Target& target,
                        const AccessOptions& options) {
  Remote* const peer = state_.peers.find(target.peer);
  const Errc error = reach(peer);
  Operation& operation = state_.begin(rma::Origin::kind_of(whole.verb), report, context);
  const Ticket ticket = operation.ticket;
  if (error != Errc::ok) {
    state_.end(operation) = {.error = error, .peer = target.peer, .size = whole.size};
    return ticket;
  }
  operation.stage = Stage::accessing;
  operation.peer = peer;
  state_.set_deadline(operation, options.deadline);
  ++peer->out.way->traffic.accesses;
  const rma::Owner owner{rma::Owner::Kind::ticket, raw(ticket)};
  note_access(ticket, one_sided_.origin().begin(one_sided_.track(*peer), whole, target, owner, options));
  return ticket;
}

Ticket Exchange::flush(Report report, Context context, Peer handle, Deadline deadline) {
  Remote* const peer = state_.peers.find(handle);
  Operation& operation = state_.begin(Completion::Kind::flush, report, context);
  const Ticket ticket = operation.ticket;
  const Errc error = handle == any_peer ? halted_ : refusal(peer);
  if (error != Errc::ok || (peer != nullptr && peer->track == nullptr)) {
    Errc lost = one_sided_.origin().take_loss(handle);
    // What was applied at a peer that then died is lost too.
    if (lost == Errc::ok && peer != nullptr && peer->cause != Errc::peer_closed) lost = peer->cause;
    state_.end(operation) = {
        .error = error != Errc::ok ? error : lost, .may_have_taken_effect = lost != Errc::ok, .peer = handle};
    return ticket;
  }
  operation.stage = Stage::accessing;
  state_.set_deadline(operation, deadline);
  const rma::Owner owner{rma::Owner::Kind::ticket, raw(ticket)};
  note_access(ticket, one_sided_.origin().flush(peer == nullptr ? nullptr : peer->track.get(), owner));
  return ticket;
}

void Exchange::note_access(Ticket ticket, rma::AccessId access) {
  if (Operation* const operation = state_.operations.find(ticket)) operation->access = access;
}

void Exchange::fence(Peer handle) {
  const Remote* const peer = state_.peers.find(handle);
  if (peer != nullptr && peer->track != nullptr) peer->track->fence = true;
}

void Exchange::cancel(Ticket ticket) {
  if (Receive* const bare = state_.bare_receives.find(Ticket{raw(ticket) ^ bare_ticket})) {
    return receiver_.abort(*bare, Errc::cancelled);
  }
  Operation* const operation = state_.operations.find(ticket);
  if (operation == nullptr || operation->stage == Stage::done || operation->report == Report::nothing) return;
  if (operation->kind == Completion::Kind::send) {
    sender_.cancel(*operation);
  } else if (operation->stage == Stage::posted) {
    receiver_.abort(*operation, Errc::cancelled);
  }
}

void Exchange::abort(Operation& operation, Errc cause) {
  if (operation.stage == Stage::accessing) {
    one_sided_.origin().abort(operation.peer == nullptr ? nullptr : operation.peer->track.get(),
                              operation.access, cause);
  } else if (operation.kind == Completion::Kind::send) {
    sender_.abort(operation, cause);
  } else {
    receiver_.abort(operation, cause);
  }
}

void Exchange::abandon(Ticket ticket) {
  Operation& operation = state_.operations[ticket];
  if (operation.stage != Stage::done) abort(operation, Errc::cancelled);
  state_.operations.erase(ticket);
}

void Exchange::tend(Instant now, bool waiting) {
  state_.now = now;
  while (state_.deadlines.next() <= now) {
    Operation& operation = state_.operations.at(state_.deadlines.pop());
    operation.timed = false;
    abort(operation, Errc::timed_out);
  }
  peers_.expire();
  for (const Peer peer : throttle_.tend(waiting)) peers_.fail(state_.peers[peer], Errc::too_many_unexpected);
}

Instant Exchange::next_deadline() const {
  return std::min({state_.deadlines.next(), peers_.next_deadline(), throttle_.next_deadline(),
                   receiver_.starved() || one_sided_.starved() ? state_.now + sink_retry_interval : never});
}

void Exchange::abort_open_receives(Errc cause) {
  state_.bare_receives.for_each([&](Ticket, Receive& receive) { receiver_.abort(receive, cause); });
  state_.operations.for_each([&](Ticket, Operation& operation) {
    if (operation.stage == Stage::posted) receiver_.abort(operation, cause);
  });
}

void Exchange::close() {
  halted_ = Errc::endpoint_closed;
  ++state_.events;
  abort_open_receives(halted_);
  peers_.leave_all(halted_);
}

void Exchange::halt(Errc cause) {
  if (halted_ == Errc::ok) halted_ = cause;
  ++state_.events;
  abort_open_receives(cause);
  state_.peers.for_each([&](Peer, Remote& peer) { peers_.fail(peer, cause); });
  peers_.leave_all(cause);
}

void Exchange::report(Statistics& statistics) const {
  statistics.self = state_.ways[raw(WayKind::self)].traffic;
  statistics.same_host = state_.ways[raw(WayKind::same_host)].traffic;
  statistics.engine = state_.ways[raw(WayKind::engine)].traffic;
  statistics.peers = peers_.count() - std::min<std::size_t>(peers_.count(), 1);  // less itself
  statistics.unexpected_messages = state_.arrivals.size();
  statistics.unexpected_bytes = state_.arrival_bytes;
}

}  // namespace sluice::matching
