#include "dataplane/rx/receiver.hpp"

#include <limits>

#include "core/error.hpp"
#include "core/prefetch.hpp"
#include "dataplane/crypto/frame_cipher.hpp"
#include "dataplane/wire/credit.hpp"

namespace sluice::dataplane {
namespace {

// An acknowledgement costs a frame each way, so one covers up to this much.
constexpr std::uint32_t bytes_per_ack = 120 << 10;

// Two nodes of 1,024 ranks each, all to all. Opens past it wait.
constexpr std::uint32_t max_channels_per_connection = 2 << 20;

// Whether `next` starts the frame that is so many `frames` after `first` in a run, each with `size` bytes.
bool continues(const LoneChunk<chunk::Bulk>& first, std::size_t frames, std::size_t size,
               const LoneChunk<chunk::Bulk>& next) {
  return next.header.version == wire_version && (next.header.flags & ~frame_flag::ack_now) == 0 &&
         next.header.connection == first.header.connection && next.header.path() == first.header.path() &&
         next.header.number == first.header.number + frames && next.chunk_header.kind == ChunkKind::bulk &&
         next.chunk_header.size == first.chunk_header.size &&
         next.chunk.channel_index == first.chunk.channel_index && next.chunk.sink == first.chunk.sink &&
         next.chunk.offset == first.chunk.offset + frames * size;
}

}  // namespace

std::size_t Receiver::receive(Rail& rail, Instant now) {
  const std::span<const Fragment> burst = rail.driver->receive();
  if (burst.empty()) return 0;
  std::uint64_t bytes = 0;
  for (const Fragment& fragment : burst) bytes += fragment.size;
  for (std::span<const Fragment> rest = burst; !rest.empty();) {
    const std::size_t run = rail.cipher == nullptr && rest.size() > 1 ? bulk_run(rest, now) : 0;
    if (run == 0) frame(rail, rest.front(), now);
    rest = rest.subspan(std::max<std::size_t>(run, 1));
  }
  rail.counters.rx_frames.add(burst.size());
  rail.counters.rx_bytes.add(bytes);
  return burst.size();
}

void Receiver::frame(Rail& rail, const Fragment& fragment, Instant now) {
  Bytes body(fragment.data, fragment.size);
  FrameHeader header;
  if (!take_verified_header(body, header, rail.cipher != nullptr) ||
      header.number == std::numeric_limits<std::uint64_t>::max()) {
    return rail.counters.corrupt_frames.add();
  }
  if ((header.flags & frame_flag::control) != 0) return to_handshaker(rail, fragment);

  const std::uint32_t index = state_.find_connection(header.connection);
  if (index == no_index) {
    rail.counters.stray_frames.add();
    if (fragment.size >= reset_frame_size + rail.tag_bytes()) to_handshaker(rail, fragment);
    return;
  }
  const std::span<const std::uint32_t> paths = state_.connections.at(index).paths();
  if (header.path() >= paths.size()) return rail.counters.corrupt_frames.add();
  const Arrival arrival{index, paths[header.path()], now};
  Path& path = state_.paths.at(arrival.path);
  if (!path.received.is_new(header.number)) return rail.counters.duplicate_frames.add();
  if (rail.cipher != nullptr && !rail.cipher->open(arrival.path, header, body)) {
    return rail.counters.unauthentic_frames.add();
  }

  // Every chunk can be applied twice, so a frame may be given up halfway.
  bool needs_ack = false;
  while (const auto view = take_chunk(body)) {
    needs_ack = needs_ack || view->kind != ChunkKind::ack;
    if (!dispatch(arrival, *view)) return rail.counters.refused_frames.add();
  }
  if (!body.empty()) return rail.counters.corrupt_frames.add();

  path.rx_bytes += fragment.size;
  if (header.number >= path.received.end()) path.largest_arrived = now;
  const bool in_order = path.received.add(header.number);
  if (needs_ack) owe_ack(arrival, fragment.size, fragment.congested, header.flags, in_order);
}

std::size_t Receiver::bulk_run(std::span<const Fragment> frames, Instant now) {
  using Start = LoneChunk<chunk::Bulk>;
  const std::uint32_t frame_size = frames.front().size;
  if (frame_size <= sizeof(Start)) return 0;
  const std::size_t size = frame_size - sizeof(Start);
  const auto first = load<Start>(frames.front().data);
  if (first.chunk_header.kind != ChunkKind::bulk || first.chunk_header.size != sizeof first.chunk + size)
    return 0;

  // These only look things up, so they can come before the checksum.
  const std::uint32_t connection = state_.find_connection(first.header.connection);
  if (connection == no_index || first.header.path() >= state_.connections.at(connection).path_count) return 0;
  const Arrival arrival{connection, state_.connections.at(connection).paths()[first.header.path()], now};
  Path& path = state_.paths.at(arrival.path);
  const SinkId id = delivery_.find_sink(connection, first.chunk, size);
  if (id == SinkId{} || !state_.sinks[id].has_room_at(first.chunk.offset) ||
      first.header.number != path.received.end() ||
      first.header.number >= std::numeric_limits<std::uint64_t>::max() - frames.size()) {
    return 0;
  }

  const MutableBytes room = state_.sinks[id].buffer.subspan(first.chunk.offset);
  const std::size_t most = std::min(frames.size(), room.size() / size);
  std::uint8_t flags = 0;
  std::size_t count = 0;
  for (; count < most && frames[count].size == frame_size && !frames[count].congested; ++count) {
    const Bytes frame(frames[count].data, frame_size);
    // Only compared, and so read in place: loading a field from a fresh copy would stall.
    const auto& start = *reinterpret_cast<const Start*>(frame.data());
    if (!continues(first, count, size, start) || !has_checksum(frame, start.header)) break;
    const MutableBytes ahead = room.subspan(std::min((count + 2) * size, room.size()));
    prefetch_to_write(ahead.first(std::min(ahead.size(), size)));
    std::memcpy(&room[count * size], &frame[sizeof start], size);
    flags |= start.header.flags & frame_flag::ack_now;
  }
  if (count == 0) return 0;

  bool in_order = true;
  for (std::size_t index = 0; index < count; ++index)
    in_order &= path.received.add(first.header.number + index);
  path.rx_bytes += count * frame_size;
  path.largest_arrived = now;
  delivery_.placed(id, first.chunk.offset, count * size);
  owe_ack(arrival, static_cast<std::uint32_t>(count * frame_size), false, flags, in_order);
  return count;
}

void Receiver::to_handshaker(const Rail& rail, const Fragment& fragment) {
  state_.questions.emplace_back(ControlFrame::copy_of(rail.index, fragment, fragment.size));
}

void Receiver::owe_ack(const Arrival& arrival, std::uint32_t bytes, bool congested, std::uint8_t flags,
                       bool in_order) {
  Path& path = state_.paths.at(arrival.path);
  FrameCounters& counters = state_.rails[path.rail].counters;
  if (congested) [[unlikely]] {
    ++path.marks_seen;
    counters.congestion_marks.add();
  }
  const bool unheard = (flags & frame_flag::unheard) != 0;
  const bool was_unheard = std::exchange(path.peer_unheard, unheard);
  if (path.ack_deadline == never) {
    // We have answered such a probe already, so it is our answers that do not arrive.
    if (unheard && was_unheard && path.source_port.move()) counters.port_changes.add();
    // The path seems to be back, and an answer to our own probe will prove it.
    if (!path.up()) path.probe_due = true;
    path.ack_deadline = arrival.now + max_ack_delay;
    state_.timers.no_later_than(arrival.path, path.ack_deadline);
  }
  path.unacknowledged_bytes += bytes;
  if (!in_order || (flags & frame_flag::ack_now) != 0 || path.unacknowledged_bytes >= bytes_per_ack) {
    path.ack_urgent = true;
    state_.prompt(arrival.path);
  }
}

bool Receiver::dispatch(const Arrival& arrival, ChunkView view) {
  switch (view.kind) {
    case ChunkKind::bulk:
      return parse<chunk::Bulk>(arrival, view.body);
    case ChunkKind::stream:
      return parse<chunk::Stream>(arrival, view.body);
    case ChunkKind::ack:
      return parse<chunk::Ack>(arrival, view.body);
    case ChunkKind::credit:
      return parse<chunk::Credit>(arrival, view.body);
    case ChunkKind::open:
      return parse<chunk::Open>(arrival, view.body);
    case ChunkKind::close:
      return parse<chunk::Close>(arrival, view.body);
    case ChunkKind::pair:
      return parse<chunk::Pair>(arrival, view.body);
    default:
      return true;
  }
}

template <class Chunk>
bool Receiver::parse(const Arrival& arrival, Bytes body) {
  Chunk chunk;
  return take(body, chunk) && on(arrival, chunk, body);
}

Channel* Receiver::find_channel(const Arrival& arrival, ChannelId id) const {
  Channel* channel = state_.channels.find(id);
  return channel != nullptr && channel->connection == arrival.connection ? channel : nullptr;
}

bool Receiver::on(const Arrival& arrival, const chunk::Ack& ack, Bytes ranges) {
  if (ack.largest >= state_.paths.at(arrival.path).next_number) return false;
  state_.connections.at(arrival.connection).hear_of_opens(ack.opens);
  acks_.acknowledged(arrival.path, ack, ranges, arrival.now);
  return true;
}

bool Receiver::on(const Arrival& arrival, const chunk::Open& open, Bytes) {
  const Connection& connection = state_.connections.at(arrival.connection);
  const ChannelId source = open.source;
  if (state_.accepted.contains(arrival.connection, source)) return true;
  if (source == ChannelId{} || precedes(open.serial, connection.first_fresh_open) ||
      connection.channel_count >= max_channels_per_connection) {
    return false;
  }

  const auto port = state_.port_by_endpoint.find(EndpointId{open.to});
  const bool welcome =
      port != state_.port_by_endpoint.end() &&
      open.proof == open_proof(state_.ports.at(port->second).secret, connection.local_challenge, open);
  const std::uint32_t index = state_.add_channel(welcome ? port->second : no_index);
  Channel& channel = state_.channels.at(index);
  channel.accepted_here = true;
  channel.remote = source;
  channel.peer = open.from;
  state_.join(index, arrival.connection);
  if (welcome) {
    credit::top_up(state_, index);
    state_.listener(channel).accepted(state_.channels.id_at(index), open.from);
  } else {
    state_.begin_closing(index, Errc::peer_refused);
  }
  return true;
}

bool Receiver::on(const Arrival& arrival, const chunk::Credit& news, Bytes) {
  Channel* channel = find_channel(arrival, news.channel);
  if (channel == nullptr || channel->port == no_index) return true;
  const std::uint32_t index = index_of(news.channel);
  if (!channel->open_at_both_ends()) {
    if (news.source == ChannelId{}) return false;
    channel->remote = news.source;
    state_.activate(index).secret = {};
    state_.stop_waiting_to_be_heard(*channel);
    credit::top_up(state_, index);
    state_.signal(index);
  }
  credit::learn(state_, index, news);
  return true;
}

bool Receiver::on(const Arrival& arrival, const chunk::Close& close, Bytes) {
  if (find_channel(arrival, close.channel) != nullptr) {
    state_.connections.at(arrival.connection).hear_of_opens(close.opens);
    delivery_.end(index_of(close.channel), untrusted_cause(close.cause));
  }
  return true;
}

bool Receiver::on(const Arrival& arrival, const chunk::Stream& header, Bytes bytes) {
  return find_channel(arrival, header.channel) == nullptr ||
         delivery_.stream(index_of(header.channel), header.offset, bytes);
}

bool Receiver::on(const Arrival& arrival, const chunk::Bulk& header, Bytes bytes) {
  return delivery_.bulk(arrival.connection, header, bytes);
}

bool Receiver::on(const Arrival& arrival, const chunk::Pair& signal, Bytes) {
  if (state_.offload != nullptr) state_.offload->hear(arrival.path, signal, arrival.now);
  return true;
}

}  // namespace sluice::dataplane
