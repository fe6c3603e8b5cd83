#include "matching/receiver.hpp"

namespace sluice::matching {
namespace {

// For one receive whose buffer is in many pieces.
constexpr std::uint32_t max_open_sinks = 64;

// The throttle keeps to the limit, but for what senders had been allowed before. It takes thousands of them
// to fill this.
constexpr std::size_t overshoot = 4 << 20;

}  // namespace

using Stage = Operation::Stage;

Errc Receiver::keep(Remote& peer, const Envelope& envelope, Bytes payload) {
  const std::size_t limit = state_.config.unexpected_messages;
  if (state_.arrivals.size() > limit && state_.arrivals.size() - limit >= overshoot)
    return Errc::too_many_unexpected;
  const auto [id, arrival] = state_.arrivals.emplace();
  arrival.id = id;
  arrival.envelope = envelope;
  arrival.source = peer.index();
  arrival.held = static_cast<std::uint16_t>(payload.size());
  if (payload.size() > inline_payload) {
    arrival.large = std::make_unique_for_overwrite<std::byte[]>(payload.size());
    state_.arrival_bytes += payload.size();
  }
  copy_bytes(arrival.large ? arrival.large.get() : arrival.small.data(), payload.data(), payload.size());
  if (envelope.send != Ticket{}) peer.incoming[envelope.send] = {.arrival = &arrival};
  state_.unexpected.add(arrival);
  ++peer.arrivals;
  ++state_.events;
  throttle_.kept(peer);
  return Errc::ok;
}

Errc Receiver::complete_notice(Remote& peer, const Envelope& envelope) {
  peer.intake.notifies = true;
  if (!throttle_.admit(peer)) return Errc::protocol_violation;
  if (state_.completions.notices() >= state_.config.unexpected_messages + overshoot)
    return Errc::too_many_unexpected;
  state_.complete(Completion::Kind::notice, {}) = status_of(peer, envelope);
  return Errc::ok;
}

void Receiver::release(Arrival& arrival) {
  Remote& peer = state_.peers.at(arrival.source);
  if (!arrival.claimed) state_.unexpected.erase(arrival);
  if (arrival.large) state_.arrival_bytes -= arrival.held;
  state_.arrivals.erase_value(arrival);
  --peer.arrivals;
  peer.intake.consumed = true;
  if (peer.phase == Remote::Phase::gone) state_.retire_if_spent(peer);
}

Operation& Receiver::unpost(Receive& receive) {
  state_.posted.erase(receive);
  if (!receive.bare) return static_cast<Operation&>(receive);
  Operation& operation = state_.begin(Completion::Kind::receive, Report::completion, receive.context);
  operation.target = receive.target;
  operation.status.peer = receive.source() == no_index ? any_peer : state_.peers.id_at(receive.source());
  operation.status.tag = Tag{receive.key.tag};
  state_.bare_receives.erase_value(receive);
  return operation;
}

void Receiver::match(Operation& receive, Remote& peer, const Envelope& envelope, Bytes payload) {
  const Errc error = place(receive.target, envelope, payload);
  if (envelope.send == Ticket{}) {
    state_.end(receive) = status_of(peer, envelope, error);
  } else {
    receive.status = status_of(peer, envelope, error);
    begin_pulling(receive, peer, envelope.send, payload.size());
  }
}

void Receiver::take(Operation& receive, Arrival& arrival) {
  Remote& peer = state_.peers.at(arrival.source);
  if (arrival.error == Errc::ok) {
    match(receive, peer, arrival.envelope, arrival.payload());
  } else {
    state_.end(receive) = status_of(peer, arrival.envelope, arrival.error);
  }
  release(arrival);
}

Ticket Receiver::take(Context context, const Buffer& buffer, Arrival& arrival) {
  if (arrival.envelope.send == Ticket{}) {
    complete(context, buffer, state_.peers.at(arrival.source), arrival.envelope, arrival.payload());
    release(arrival);
    return {};
  }
  Operation& receive = state_.begin(Completion::Kind::receive, Report::completion, context);
  const Ticket ticket = receive.ticket;
  receive.target = buffer;
  take(receive, arrival);
  return ticket;
}

void Receiver::claim(Arrival& arrival) {
  state_.unexpected.erase(arrival);
  arrival.claimed = true;
}

void Receiver::discard(Arrival& arrival, Errc verdict) {
  Remote& peer = state_.peers.at(arrival.source);
  const Ticket send = arrival.envelope.send;
  if (send != Ticket{} && peer.incoming.erase(send) != 0) state_.reply(peer, record::Done{send, verdict});
  release(arrival);
}

// Whoever claimed the message still holds its id, and must learn why it cannot be had.
void Receiver::lose(Arrival& arrival, Errc cause) {
  if (!arrival.claimed) return release(arrival);
  arrival.error = cause;
}

void Receiver::drop_announced(Remote& peer, Errc cause) {
  for (const auto& [send, incoming] : std::exchange(peer.incoming, {})) {
    if (incoming.arrival != nullptr) lose(*incoming.arrival, cause);
  }
}

void Receiver::begin_pulling(Operation& receive, Remote& peer, Ticket send, std::size_t head) {
  const std::size_t wanted = std::min(receive.status.size, receive.target.size());
  head = std::min(head, wanted);
  receive.target.remove_prefix(head);
  receive.stage = Stage::pulling;
  receive.peer = &peer;
  receive.transfer = std::make_unique<Transfer>(Transfer{.send = send, .unasked = wanted - head});
  receive.OfPeer::unlink();
  peer.waiting.push_back(receive);
  peer.incoming[send] = {.receive = &receive};
  advance(receive);
}

void Receiver::advance(Operation& receive) {
  if (pull(receive)) return;
  Remote& peer = *receive.peer;
  if (peer.starved.empty() && std::find(starved_.begin(), starved_.end(), peer.handle) == starved_.end()) {
    starved_.push_back(peer.handle);
  }
  receive.OfPeer::unlink();
  peer.starved.push_back(receive);
}

bool Receiver::pull(Operation& receive) {
  Remote& peer = *receive.peer;
  Transfer& transfer = *receive.transfer;

  while (transfer.unasked != 0 && transfer.open_sinks < max_open_sinks) {
    const Sink sink = peer.in.way->bulk().open_sink(
        peer.in.channel, receive.target.first_run(transfer.unasked), Cookie{raw(receive.ticket)});
    if (sink.size == 0) break;
    transfer.handles.push_back(raw(sink.id));
    ++transfer.open_sinks;
    transfer.unasked -= sink.size;
    receive.target.remove_prefix(sink.size);
    state_.reply(peer, record::Pull{transfer.send, sink.id, sink.size});
  }
  if (transfer.open_sinks != 0 || transfer.unasked != 0) return transfer.open_sinks != 0;
  peer.incoming.erase(transfer.send);
  state_.reply(peer, record::Done{transfer.send});
  state_.end(receive, receive.status.error, receive.status.may_have_taken_effect);
  return true;
}

void Receiver::filled(Ticket ticket) {
  Operation* receive = state_.operations.find(ticket);
  if (receive == nullptr || receive->stage != Stage::pulling) return;
  --receive->transfer->open_sinks;
  advance(*receive);
}

void Receiver::sink_failed(Ticket ticket) {
  Operation* const receive = state_.operations.find(ticket);
  if (receive != nullptr && receive->stage == Stage::pulling) abort(*receive, Errc::device_failure);
}

std::size_t Receiver::retry() {
  std::size_t work = 0;
  std::erase_if(starved_, [&](Peer handle) {
    Remote* const peer = state_.peers.find(handle);
    // A starved receive has bytes to come, so pulling cannot end it.
    for (; peer != nullptr && !peer->starved.empty(); ++work) {
      Operation& receive = *peer->starved.front();
      if (!pull(receive)) return false;
      receive.OfPeer::unlink();
      peer->waiting.push_back(receive);
    }
    return true;
  });
  return work;
}

void Receiver::abort(Receive& receive, Errc cause) {
  if (receive.bare || static_cast<Operation&>(receive).stage == Stage::posted)
    return state_.end(unpost(receive), cause);
  auto& pulling = static_cast<Operation&>(receive);
  Remote& peer = *pulling.peer;
  const Transfer& transfer = *pulling.transfer;
  for (const std::uint64_t sink : transfer.handles) peer.in.way->bulk().close_sink(SinkId{sink});
  if (peer.incoming.erase(transfer.send) != 0) {
    state_.reply(peer, record::Done{transfer.send, Errc::abandoned_by_peer});
  }
  state_.end(pulling, cause, true);
}

bool Receiver::on(Remote& peer, const record::Withdraw& withdraw) {
  const auto found = peer.incoming.find(Ticket{withdraw.send});
  if (found == peer.incoming.end()) return true;
  Arrival* const arrival = found->second.arrival;
  if (arrival != nullptr && !arrival->claimed) discard(*arrival, Errc::cancelled);
  return true;
}

bool Receiver::on(Remote& peer, const record::Abandon& abandon) {
  const auto found = peer.incoming.extract(Ticket{abandon.send});
  if (found.empty()) return true;
  if (found.mapped().arrival != nullptr) {
    lose(*found.mapped().arrival, Errc::abandoned_by_peer);
  } else {
    abort(*found.mapped().receive, Errc::abandoned_by_peer);
  }
  return true;
}

}  // namespace sluice::matching
