#include "matching/sender.hpp"

#include "core/error.hpp"

namespace sluice::matching {

namespace {

// Makes the send carry its own copy of `message`.
bool keep_copy(Operation& send, ConstBuffer message) {
  send.transfer = std::make_unique<Transfer>();
  send.transfer->copy.resize(message.size());
  send.source = send.transfer->copy;
  return copy(Buffer(send.transfer->copy), message, message.size());
}

}  // namespace

using Stage = Operation::Stage;

void Sender::start(Operation& send, Remote& peer) {
  send.peer = &peer;
  // A copy from a device may fail, so it is made before there is room in the channel to leave half written.
  if (send.source.on_device() && send.source.size() <= peer.out.way->limits.eager_bytes &&
      !keep_copy(send, send.source)) {
    return state_.end(send, Errc::device_failure);
  }
  if (peer.queued.empty() && peer.replies.empty() && may_send(peer) && transmit(send, peer)) return;
  send.stage = Stage::queued;
  peer.queued.push_back(send);
  state_.block(peer);
}

Errc Sender::try_send(Remote& peer, Tag tag, const ConstBuffer& message, const SendOptions& options) {
  if (!peer.queued.empty() || !peer.replies.empty() || !may_send(peer)) return Errc::would_block;
  if (message.on_device()) {
    std::vector<std::byte> fetched(message.size());
    return copy(Buffer(fetched), message, message.size()) ? try_send(peer, tag, fetched, options)
                                                          : Errc::device_failure;
  }
  if (message.size() <= peer.eager_limit()) {
    if (!write_message(peer, tag, message, options.lane, options.immediate)) return Errc::would_block;
    peer.blind = !peer.heard;
    return Errc::ok;
  }

  // The receiver is full. Refusing would leave a later message, which it may be waiting for, stuck
  // behind this one, so the payload waits here in a copy.
  if (copied_bytes_ >= state_.config.unexpected_bytes && peer.pace != Pace::insist) return Errc::would_block;
  Operation& send = state_.begin(Completion::Kind::send, Report::nothing, {});
  send.peer = &peer;
  send.lane = options.lane;
  send.status = {.tag = tag, .size = message.size(), .immediate = options.immediate};
  keep_copy(send, message);
  if (!transmit(send, peer)) {
    state_.operations.erase(send.ticket);
    return Errc::would_block;
  }
  copied_bytes_ += message.size();
  ++peer.copies;
  return Errc::ok;
}

bool Sender::transmit(Operation& send, Remote& peer) {
  const std::size_t size = send.source.size();
  const bool whole = size <= peer.eager_limit();
  // Until a peer has been heard from, success must not hide a wrong address.
  const bool receipt = whole && !send.synchronous && (send.delivered || !peer.heard);
  if (whole && !send.synchronous && !receipt) {
    if (!write_message(peer, send.status.tag, send.source, send.lane, send.status.immediate)) return false;
    state_.end(send, Errc::ok);
  } else {
    const bool has_head = peer.pace == Pace::free && !send.source.on_device();
    const std::size_t head = whole ? size : has_head ? peer.out.way->limits.head_bytes : 0;
    if (!announce(send, peer, head, receipt)) return false;
  }
  return true;
}

bool Sender::announce(Operation& send, Remote& peer, std::size_t head, bool receipt) {
  const Status& status = send.status;
  const std::size_t size = prefix_size(status.immediate) + sizeof(Announcement) + head;
  Way& way = *peer.out.way;
  std::byte* room = way.route->reserve(peer.out.channel, size);
  if (room == nullptr) return false;
  const auto kind =
      static_cast<std::uint8_t>(raw(RecordKind::announce) | (receipt ? record_flag::receipt : 0));
  room = write_prefix(room, kind, size, status.tag, send.lane, status.immediate);
  copy({store(room, Announcement{send.ticket, status.size}), head}, send.source, head);
  way.route->commit(peer.out.channel, size);
  --peer.allowance;
  ++way.traffic.messages_sent;
  way.traffic.bytes_sent += status.size;

  send.source.remove_prefix(head);
  send.stage = Stage::announced;
  send.OfPeer::unlink();
  peer.waiting.push_back(send);
  return true;
}

std::size_t Sender::unblock() {
  std::size_t work = 0;
  for (Remote* next = state_.blocked.front(); next != nullptr;) {
    Remote& peer = *std::exchange(next, state_.blocked.after(*next));
    work += peer.replies.send(*peer.out.way->route, peer.out.channel) ? 1 : 0;
    bool room = peer.replies.empty();
    while (room && !peer.queued.empty() && may_send(peer)) {
      room = transmit(*peer.queued.front(), peer);
      work += room ? 1 : 0;
    }
    if (!room) continue;
    peer.unlink();
    peer.review();
  }
  return work;
}

void Sender::cancel(Operation& send) {
  if (send.stage == Stage::announced) return state_.reply(*send.peer, record::Withdraw{send.ticket});
  abort(send, Errc::cancelled);
}

void Sender::abort(Operation& send, Errc cause) {
  Remote& peer = *send.peer;
  const Ticket ticket = send.ticket;
  const bool known = send.stage == Stage::announced;
  finish(send, cause, known);
  if (known && peer.phase != Remote::Phase::gone) state_.reply(peer, record::Abandon{ticket});
  peer.review();
}

void Sender::push_failed(Ticket ticket) {
  Operation* const send = state_.operations.find(ticket);
  if (send != nullptr && send->stage == Stage::announced) abort(*send, Errc::device_failure);
}

Operation* Sender::announced(const Remote& peer, Ticket ticket) const {
  Operation* send = state_.operations.find(ticket);
  return send != nullptr && send->stage == Stage::announced && send->peer == &peer ? send : nullptr;
}

bool Sender::on(Remote& peer, const record::Pull& pull) {
  Operation* send = announced(peer, pull.send);
  if (send == nullptr || !peer.out) return true;
  if (pull.size > send->source.size()) return false;
  if (send->transfer == nullptr) send->transfer = std::make_unique<Transfer>();
  for (std::uint64_t offset = 0; offset < pull.size;) {
    const ConstBuffer run = send->source.first_run(pull.size - offset);
    const PushId push =
        peer.out.way->bulk().push(peer.out.channel, pull.sink, offset, run, Cookie{raw(send->ticket)});
    send->transfer->handles.push_back(raw(push));
    send->source.remove_prefix(run.size());
    offset += run.size();
  }
  return true;
}

bool Sender::on(Remote& peer, const record::Done& done) {
  if (Operation* send = announced(peer, done.send)) {
    const Errc error = done.error == Errc::ok ? Errc::ok : untrusted_cause(done.error);
    finish(*send, error, error == Errc::abandoned_by_peer);
  }
  return true;
}

bool Sender::on(Remote& peer, const record::Throttle& throttle) {
  if (throttle.pace > Pace::insist) return false;
  if (!peer.out) return true;
  peer.pace = throttle.pace;
  peer.allowance += throttle.more;
  peer.review();
  if (!peer.queued.empty()) state_.block(peer);
  return true;
}

void Sender::finish(Operation& send, Errc error, bool may_have_taken_effect) {
  Remote& peer = *send.peer;
  if (send.transfer != nullptr && peer.out) {
    for (const std::uint64_t push : send.transfer->handles) peer.out.way->bulk().cancel_push(PushId{push});
  }
  if (send.report == Report::nothing) {
    copied_bytes_ -= send.status.size;
    --peer.copies;
    if (error != Errc::ok && error != Errc::peer_closed) state_.drain_error = error;
  }
  state_.end(send, error, may_have_taken_effect);
}

}  // namespace sluice::matching
