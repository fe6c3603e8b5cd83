#include "matching/inlet.hpp"

namespace sluice::matching {
namespace {

// Replies that a peer asks for and never reads. Real use needs a few bytes for each send under way.
constexpr std::size_t max_unread_replies = 256 << 20;

Envelope envelope_of(RecordHeader header) {
  return {.lane = header.lane, .has_immediate = (header.kind_and_flags & record_flag::immediate) != 0};
}

[[gnu::always_inline]] inline bool take_labels(Bytes& body, Envelope& envelope) {
  return take(body, envelope.tag) && (!envelope.has_immediate || take(body, envelope.immediate));
}

template <class Record, class Handler>
Errc handle(Handler& handler, Remote& peer, Bytes body) {
  Record record;
  return take(body, record) && handler.on(peer, record) ? Errc::ok : Errc::protocol_violation;
}

}  // namespace

std::size_t Inlet::deliver(ChannelId channel, Bytes bytes) {
  Link& link = way_.links[index_of(channel)];
  Remote* const peer = link.peer;
  if (peer == nullptr) return bytes.size();
  if (!peer->heard) [[unlikely]] {
    peer->heard = true;
    peer->review();
  }
  const Errc error = channel == peer->in.channel ? read(link, bytes) : Errc::protocol_violation;
  if (error != Errc::ok) [[unlikely]] {
    peers_.fail(*peer, error);
  }
  return bytes.size();
}

Errc Inlet::read(Link& link, Bytes bytes) {
  if (!link.partial.empty()) {
    if (const Errc error = resume(link, bytes); error != Errc::ok) return error;
  }
  Remote& peer = *link.peer;
  while (bytes.size() >= sizeof(RecordHeader)) {
    const auto header = load<RecordHeader>(bytes.data());
    if (!header.plausible()) return Errc::protocol_violation;
    if (header.size > bytes.size()) break;
    const Errc error = dispatch(peer, header, bytes.subspan(sizeof header, header.size - sizeof header));
    if (error != Errc::ok) return error;
    bytes = bytes.subspan(header.size);
  }
  if (!bytes.empty()) {
    link.partial = std::move(spare_);
    link.partial.assign(bytes.begin(), bytes.end());
  }
  return Errc::ok;
}

Errc Inlet::resume(Link& link, Bytes& bytes) {
  if (!extend(link.partial, sizeof(RecordHeader), bytes)) return Errc::ok;
  const auto header = load<RecordHeader>(link.partial.data());
  if (!header.plausible()) return Errc::protocol_violation;
  if (!extend(link.partial, header.size, bytes)) return Errc::ok;
  spare_ = std::exchange(link.partial, {});
  return dispatch(*link.peer, header, Bytes(spare_).subspan(sizeof header));
}

[[gnu::always_inline]] inline Errc Inlet::dispatch(Remote& peer, RecordHeader header, Bytes body) {
  Envelope envelope = envelope_of(header);
  if (header.kind() == RecordKind::again) {
    envelope.tag = peer.received.tag;
    envelope.immediate = peer.received.immediate;
  } else if (header.kind() == RecordKind::message) {
    if (!take_labels(body, envelope)) return Errc::protocol_violation;
    peer.received = {envelope.tag, envelope.immediate};
  } else {
    return control(peer, header, body);
  }
  envelope.size = body.size();
  ++way_.traffic.messages_received;
  way_.traffic.bytes_received += body.size();
  return peer.phase == Remote::Phase::live ? receiver_.arrive(peer, envelope, body) : Errc::ok;
}

Errc Inlet::announcement(Remote& peer, RecordHeader header, Bytes body) {
  Envelope envelope = envelope_of(header);
  Announcement announced;
  if (!take_labels(body, envelope) || !take(body, announced)) return Errc::protocol_violation;
  const Ticket send = announced.send;
  const bool receipt = (header.kind_and_flags & record_flag::receipt) != 0;
  envelope.size = announced.size;
  envelope.send = receipt ? Ticket{} : send;
  if (send == Ticket{} || peer.incoming.contains(send) || body.size() > envelope.size ||
      (receipt && body.size() != envelope.size)) {
    return Errc::protocol_violation;
  }
  if (peer.phase != Remote::Phase::live) {
    state_.reply(peer, record::Done{send, Errc::peer_closed});
    return Errc::ok;
  }
  ++way_.traffic.messages_received;
  way_.traffic.bytes_received += envelope.size;
  const Errc error = receiver_.arrive(peer, envelope, body);
  if (receipt && error == Errc::ok) state_.reply(peer, record::Done{send});
  return error;
}

[[gnu::noinline]] Errc Inlet::control(Remote& peer, RecordHeader header, Bytes body) {
  if (peer.replies.size() > max_unread_replies) return Errc::limit_exceeded;
  switch (header.kind()) {
    case RecordKind::announce:
      return announcement(peer, header, body);
    case RecordKind::pull:
      return handle<record::Pull>(sender_, peer, body);
    case RecordKind::done:
      return handle<record::Done>(sender_, peer, body);
    case RecordKind::throttle:
      return handle<record::Throttle>(sender_, peer, body);
    case RecordKind::withdraw:
      return handle<record::Withdraw>(receiver_, peer, body);
    case RecordKind::abandon:
      return handle<record::Abandon>(receiver_, peer, body);
    default:
      return Errc::ok;
  }
}

void Inlet::answered(Cookie question, Errc error, const Locator& locator) {
  answers_[question] = {error, locator};
  ++state_.events;
}

std::optional<Inlet::Answer> Inlet::take_answer(Cookie question) {
  const auto found = answers_.extract(question);
  return found.empty() ? std::nullopt : std::optional(found.mapped());
}

}  // namespace sluice::matching
