#include "matching/inlet.hpp"

namespace sluice::matching {
namespace {

// Replies that a peer asks for and never reads. Real use needs a few bytes for each send under way.
constexpr std::size_t max_unread_replies = 256 << 20;

// Whose sink or push a cookie names.
enum class Owner : std::uint8_t { message, origin, executor, stager };

Owner owner_of(Cookie cookie) {
  if ((raw(cookie) & rma::origin_cookie) != 0) return Owner::origin;
  if ((raw(cookie) & rma::executor_cookie) != 0) return Owner::executor;
  return (raw(cookie) & stager_cookie) != 0 ? Owner::stager : Owner::message;
}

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

[[gnu::always_inline]] inline Errc Inlet::message(Remote& peer, RecordHeader header, Bytes body) {
  Envelope envelope = envelope_of(header);
  if (header.kind() == RecordKind::message) {
    if (!take_labels(body, envelope)) return Errc::protocol_violation;
    peer.received = {envelope.tag, envelope.immediate};
  }
  envelope.tag = peer.received.tag;
  envelope.immediate = peer.received.immediate;
  envelope.size = body.size();
  ++way_.traffic.messages_received;
  way_.traffic.bytes_received += body.size();
  return peer.phase == Remote::Phase::live ? receiver_.arrive(peer, envelope, body) : Errc::ok;
}

std::size_t Inlet::deliver(ChannelId channel, Bytes bytes) {
  Link& link = way_.links[index_of(channel)];
  Remote* const peer = link.peer;
  if (peer == nullptr) return bytes.size();
  const bool usual = peer->heard && !peer->ending && channel == peer->in.channel;
  Bytes rest = bytes;
  Errc error = usual && link.partial.empty() ? read_messages(*peer, rest) : Errc::ok;
  if (error == Errc::ok && !rest.empty()) error = read(link, rest, usual);
  if (error != Errc::ok) [[unlikely]] {
    peers_.fail(*peer, error);
  }
  return bytes.size();
}

[[gnu::always_inline]] inline Errc Inlet::read_messages(Remote& peer, Bytes& bytes) {
  while (bytes.size() >= sizeof(RecordHeader)) {
    const auto header = load<RecordHeader>(bytes.data());
    if (!header.is_message() || !header.plausible() || header.size > bytes.size()) break;
    const Bytes body = bytes.subspan(sizeof header, header.size - sizeof header);
    bytes = bytes.subspan(header.size);
    if (const Errc error = message(peer, header, body); error != Errc::ok) return error;
  }
  return Errc::ok;
}

[[gnu::noinline]] Errc Inlet::read(Link& link, Bytes bytes, bool usual) {
  const absl::Cleanup answer = [this] { way_.executor->acknowledge(); };
  if (!link.partial.empty()) {
    if (const Errc error = resume(link, bytes); error != Errc::ok) return error;
  }
  while (bytes.size() >= sizeof(RecordHeader)) {
    const auto header = load<RecordHeader>(bytes.data());
    if (!header.plausible()) return Errc::protocol_violation;
    if (header.size > bytes.size()) break;
    const Bytes body = bytes.subspan(sizeof header, header.size - sizeof header);
    const Errc error = usual ? dispatch(link, header, body) : vet(link, header, body);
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
  return vet(link, header, Bytes(spare_).subspan(sizeof header));
}

// An answer may come from the peer's daemon, and says nothing of what the peer itself has seen.
Errc Inlet::vet(const Link& link, RecordHeader header, Bytes body) {
  Remote& peer = *link.peer;
  if (!header.is_answer()) {
    if (peer.ending) return peer.cause;
    if (link.channel != peer.in.channel) return Errc::protocol_violation;
    if (!std::exchange(peer.heard, true)) peer.review();
  }
  return dispatch(link, header, body);
}

[[gnu::always_inline]] inline Errc Inlet::dispatch(const Link& link, RecordHeader header, Bytes body) {
  if (header.is_message()) return message(*link.peer, header, body);
  return header.is_request() ? request(link, header, body) : control(link, header, body);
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

[[gnu::noinline]] Errc Inlet::request(const Link& link, RecordHeader header, Bytes body) {
  one_sided_.note_use();
  rma::Executor& executor = *way_.executor;
  if (header.kind() != RecordKind::notice || executor.concerns(link.channel, header, body)) [[likely]] {
    return executor.serve(link.channel, header, body);
  }
  return notice(*link.peer, body);
}

Errc Inlet::notice(Remote& peer, Bytes body) {
  rma::record::Notice notice;
  if (!take(body, notice)) return Errc::protocol_violation;
  if (peer.phase != Remote::Phase::live) return Errc::ok;
  const Envelope envelope{.tag = notice.tag,
                          .immediate = notice.immediate,
                          .lane = notice.lane,
                          .has_immediate = notice.has_immediate != 0};
  return notice.as_completion != 0 ? receiver_.complete_notice(peer, envelope)
                                   : receiver_.arrive(peer, envelope, {});
}

[[gnu::noinline]] Errc Inlet::control(const Link& link, RecordHeader header, Bytes body) {
  Remote& peer = *link.peer;
  if (header.is_staging()) {
    return way_.stager != nullptr && way_.stager->hear(link.channel, header, body) ? Errc::ok
                                                                                   : Errc::protocol_violation;
  }
  if (header.is_answer()) {
    // There is no track once the peer has been disconnected.
    if (peer.track == nullptr) return Errc::ok;
    const bool valid =
        Port{&way_, link.channel} == peer.out && one_sided_.origin().answered(*peer.track, header, body);
    return valid ? Errc::ok : Errc::protocol_violation;
  }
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

void Inlet::filled(Cookie sink) {
  switch (owner_of(sink)) {
    case Owner::origin:
      return one_sided_.origin().filled(sink);
    case Owner::executor:
      return way_.executor->filled(sink);
    case Owner::stager:
      return way_.stager->route_filled(sink);
    case Owner::message:
      return receiver_.filled(Ticket{raw(sink)});
  }
}

// Nobody else asks: a send ends at the receiver's Done, and a put at its answer, which say more.
void Inlet::pushed(Cookie push) {
  if (owner_of(push) == Owner::stager) way_.stager->route_pushed(push);
}

void Inlet::sink_failed(Cookie sink) {
  switch (owner_of(sink)) {
    case Owner::origin:
      return one_sided_.origin().filled(sink, Errc::device_failure);
    case Owner::executor:
      return way_.executor->failed(sink);
    default:
      return receiver_.sink_failed(Ticket{raw(sink)});
  }
}

void Inlet::push_failed(ChannelId channel, Cookie push) {
  const Remote* const peer = way_.links[index_of(channel)].peer;
  switch (owner_of(push)) {
    case Owner::origin:
      if (peer != nullptr && peer->track != nullptr) one_sided_.origin().push_failed(*peer->track, push);
      return;
    case Owner::executor:
      return way_.executor->failed(push);
    default:
      return sender_.push_failed(Ticket{raw(push)});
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
