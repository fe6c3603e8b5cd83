#include "dataplane/tx/composer.hpp"

#include <algorithm>
#include <limits>

#include "core/prefetch.hpp"
#include "dataplane/wire/credit.hpp"

namespace sluice::dataplane {
namespace {

// A push yields to the next after this much, so that a huge one delays others only so long.
constexpr std::uint64_t push_quantum = 1 << 20;

// Probes after the first are small, so that they pass a hop which drops large frames.
std::uint32_t frame_size(const Path& path) {
  return path.probe_due && path.probes > 1 ? hw::min_frame_size : path.frame_limit.bytes();
}

}  // namespace

Composer::Composer(State& state, Connection& connection, Fragment& fragment, Instant now)
    : state_(state),
      connection_(connection),
      path_(connection.path),
      fragment_(fragment),
      now_(now),
      frame_({fragment.data, frame_size(path_)}) {}

bool Composer::compose() {
  // Acknowledgements, signals and probes are small and free others to send, so they ignore the window.
  const bool send_data = connection_.has_data() && (path_.window.open() || path_.probe_due);
  if (!send_data && !path_.ack_urgent && !path_.probe_due && connection_.signalling.empty()) return false;
  if (path_.ack_deadline != never) add_ack();
  if (!connection_.signalling.empty()) add_signals();
  if (send_data) {
    add_repeats();
    add_records();
    add_bulk();
  }
  if (path_.probe_due && last_ == nullptr) {
    frame_.add(chunk::Ping{});
    remember({.kind = Content::Kind::ping});
  }
  if (frame_.empty()) return false;
  seal();
  return true;
}

void Composer::add_ack() {
  const auto held =
      std::chrono::duration_cast<std::chrono::microseconds>(now_ - path_.largest_arrived).count();
  path_.received.write_ack(frame_, static_cast<std::uint16_t>(std::clamp<std::int64_t>(
                                       held, 0, std::numeric_limits<std::uint16_t>::max())));
  path_.ack_deadline = never;
  path_.unacknowledged_bytes = 0;
  path_.ack_urgent = false;
}

// A signal says how the channel stands now, so a lost one is not repeated but said afresh.
void Composer::add_signals() {
  static_assert(sizeof(chunk::Credit) >= std::max(sizeof(chunk::Open), sizeof(chunk::Close)));
  while (!connection_.signalling.empty() && frame_.room_after<chunk::Credit>() != 0) {
    const std::uint32_t index = connection_.signalling.pop_front(state_.channels);
    const Channel& channel = state_.channels.at(index);
    const ChannelId id = state_.channels.id_at(index);
    Content content{.kind = Content::Kind::signal, .owner = raw(id)};
    if (!channel.open_at_both_ends()) {
      if (state_.wait_for_predecessor(index)) continue;
      chunk::Open open{.source = id, .from = state_.ports.at(channel.port).id, .to = channel.peer};
      open.proof = open_proof(*channel.secret, connection_.remote_challenge, open);
      frame_.add(open);
    } else if (channel.has_said_all() && connection_.unheard.empty()) {
      frame_.add(chunk::Close{channel.remote, channel.cause});
      content.kind = Content::Kind::close;
      ack_now_ = true;
    } else {
      frame_.add(credit::describe(state_, index));
    }
    remember(content);
  }
}

void Composer::add_repeats() {
  while (!connection_.lost.empty() && repeat(state_.sent.at(connection_.lost.front()).content)) {
    state_.sent.erase_at(connection_.lost.pop_front(state_.sent));
  }
}

bool Composer::repeat(Content& content) {
  const bool is_bulk = content.kind == Content::Kind::bulk;
  const Push* push = is_bulk ? state_.pushes.find(PushId{content.owner}) : nullptr;
  const Channel* channel = is_bulk ? nullptr : state_.channels.find(ChannelId{content.owner});
  if (push != nullptr) channel = &state_.channels.at(push->channel);
  if (channel == nullptr || channel->connection == no_index) return true;
  const std::uint32_t index = index_of(content.owner);
  if (!is_bulk && content.kind != Content::Kind::stream) {
    state_.signal(index);
    add_signals();
    return true;
  }

  // Another copy may have been acknowledged since, and its bytes released.
  const std::uint64_t end = content.offset + content.size;
  const std::uint64_t begin =
      std::max(content.offset, is_bulk ? push->acknowledged.floor() : channel->queue.begin());
  if (begin >= end) return true;
  const std::size_t written =
      is_bulk ? write_bulk(index, begin, end - begin) : write_stream(index, begin, end - begin);
  if (written != 0) repeats_data_ = ack_now_ = true;
  content.offset = begin + written;
  content.size = static_cast<std::uint16_t>(end - content.offset);
  return content.size == 0;
}

void Composer::add_records() {
  while (!connection_.sending.empty() && frame_.room_after<chunk::Stream>() != 0) {
    const std::uint32_t index = connection_.sending.pop_front(state_.channels);
    Channel& channel = state_.channels.at(index);
    const std::uint64_t allowed = std::min(channel.queue.end(), channel.outbound.limit());
    if (channel.sent < allowed) channel.sent += write_stream(index, channel.sent, allowed - channel.sent);
    if (channel.sent < allowed) {
      connection_.sending.push_back(state_.channels, index);
    } else if (channel.sent < channel.queue.end()) {
      credit::request(state_, index);
      add_signals();
    }
  }
}

void Composer::add_bulk() {
  while (!connection_.pushing.empty() && frame_.room_after<chunk::Bulk>() != 0) {
    const std::uint32_t index = connection_.pushing.front();
    Push& push = state_.pushes.at(index);
    const std::uint64_t before = push.sent;
    push.sent += write_bulk(index, push.sent, push.bytes.size() - push.sent);
    if (push.sent == push.bytes.size()) {
      connection_.pushing.erase(state_.pushes, index);
      // While more follows, that will bring the acknowledgement soon enough.
      ack_now_ = ack_now_ || connection_.pushing.empty();
    } else if (push.sent / push_quantum != before / push_quantum) {
      connection_.pushing.erase(state_.pushes, index);
      connection_.pushing.push_back(state_.pushes, index);
    }
  }
}

std::size_t Composer::write_stream(std::uint32_t index, std::uint64_t offset, std::uint64_t size) {
  size = std::min(size, frame_.room_after<chunk::Stream>());
  if (size == 0) return 0;
  Channel& channel = state_.channels.at(index);
  channel.queue.read(offset, frame_.add(chunk::Stream{channel.remote, offset}, size));
  remember(
      {Content::Kind::stream, static_cast<std::uint16_t>(size), raw(state_.channels.id_at(index)), offset});
  return size;
}

std::size_t Composer::write_bulk(std::uint32_t index, std::uint64_t offset, std::uint64_t size) {
  size = std::min(size, frame_.room_after<chunk::Bulk>());
  if (size == 0) return 0;
  const Push& push = state_.pushes.at(index);
  const chunk::Bulk header{index_of(state_.channels.at(push.channel).remote), push.sink,
                           push.sink_offset + offset};
  remember({Content::Kind::bulk, static_cast<std::uint16_t>(size), raw(state_.pushes.id_at(index)), offset});
  std::memcpy(frame_.add(header, size).data(), push.bytes.data() + offset, size);
  // The next frame's bytes then arrive while this one's checksum is computed.
  const Bytes rest = push.bytes.subspan(offset + size);
  prefetch_to_read(rest.first(std::min(rest.size(), size)));
  return size;
}

[[gnu::always_inline]] inline void Composer::remember(const Content& content) {
  if (path_.in_flight.empty()) path_.quiet_since = now_;
  const auto entry = state_.sent.emplace(content, path_.next_number, now_);
  path_.in_flight.push_back(state_.sent, index_of(entry.id));
  last_ = &entry.value;
}

void Composer::seal() {
  frame_.pad_if_nearly_full();
  if (last_ != nullptr) {
    last_->frame_bytes = static_cast<std::uint16_t>(frame_.size());
    const bool window_low = path_.window.sent(frame_.size());
    ack_now_ = ack_now_ || window_low || path_.probe_due;
    path_.probe_due = false;
  }
  fragment_.remote = path_.remote;
  fragment_.size = frame_.finish({.flags = ack_now_ ? frame_flag::ack_now : std::uint8_t{0},
                                  .engine = connection_.remote_engine,
                                  .source_engine = state_.config.index,
                                  .connection = connection_.remote_id,
                                  .number = path_.next_number++});
}

}  // namespace sluice::dataplane
