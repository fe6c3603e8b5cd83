#include "dataplane/tx/composer.hpp"

#include <algorithm>
#include <limits>

#include "core/prefetch.hpp"
#include "dataplane/tx/striping.hpp"
#include "dataplane/wire/credit.hpp"
#include "dataplane/wire/turns.hpp"

namespace sluice::dataplane {
namespace {

// A channel with no more than this to send does not wait for the window or the pacer. It covers a small
// message and the head of a large one in front of it.
constexpr std::uint64_t small_bytes = (4 << 10) + 1280;
// How many channels are looked at to find one.
constexpr int small_search = 4;

std::uint16_t wire_microseconds(Duration duration) {
  return static_cast<std::uint16_t>(std::clamp<std::int64_t>(duration / std::chrono::microseconds(1), 0,
                                                             std::numeric_limits<std::uint16_t>::max()));
}

}  // namespace

Composer::Composer(State& state, std::uint32_t path, Instant now)
    : state_(state),
      path_(state.paths.at(path)),
      connection_(state.connections.at(path_.connection)),
      now_(now),
      leads_(connection_.lead == path),
      tag_bytes_(state.rails[path_.rail].tag_bytes()),
      stripe_limit_(connection_.path_count > 1 && connection_.has_bulk()
                        ? stripe_limit(state, connection_, path_)
                        : no_limit) {}

bool Composer::compose(Fragment& fragment) {
  const Plan allowed = plan();
  const bool data = allowed.records || allowed.small_records || allowed.bulk;
  if (!data && !allowed.signals && !path_.ack_urgent && !path_.probe_due) return false;
  if (data && path_.frame_limit.probe_due(now_) && !path_.probe_due) [[unlikely]] {
    add_size_probe(fragment);
    return true;
  }

  // Probes after the first are small, so that they pass a hop which drops large frames. So is the one
  // frame of a lull, or those of many senders would make a queue of their own.
  const bool small = (path_.probe_due && path_.probes > 1) || path_.pacer.between_pauses(now_);
  begin(fragment, small ? hw::min_frame_size : full_frame_size());
  if (path_.ack_deadline != never) add_ack();
  if (allowed.signals) add_signals();
  if (data) add_data(allowed);
  if (path_.probe_due && (last_ == nullptr || frame_.size() < reset_frame_size + tag_bytes_)) {
    frame_.add(chunk::Ping{});
    remember({.kind = Content::Kind::ping});
  }
  if (frame_.empty()) return false;

  frame_.pad_if_nearly_full();
  if (last_ != nullptr) {
    // The peer may have missed our last Hello, and will ask for it only in answer to a frame as large.
    if (path_.probe_due && path_.acknowledged_end == 0) frame_.pad_to(hello_frame_size + tag_bytes_);
    last_->frame_bytes = static_cast<std::uint16_t>(frame_.size());
    path_.pacer.sent(frame_.size(), now_);
    ack_now_ = path_.window.sent(frame_.size(), now_) || ack_now_ || path_.probe_due;
    path_.probe_due = false;
  }
  seal(fragment);
  return true;
}

void Composer::compose(Fragment& fragment, const chunk::Pair& signal) {
  begin(fragment, hw::min_frame_size);
  frame_.add(signal);
  seal(fragment);
}

// Acknowledgements, signals and probes are small and free others to send, so they ignore the window.
Composer::Plan Composer::plan() {
  if (!path_.up()) return {};
  const bool signals = leads_ && !connection_.signalling.empty();
  if (path_.probe_due) {
    const bool records = leads_ ? connection_.has_records() : !connection_.lost.empty();
    return {.signals = signals, .records = records, .bulk = connection_.has_bulk()};
  }
  const bool records = leads_ && connection_.has_records();
  const bool bulk = connection_.has_bulk() && path_.window.in_flight() < stripe_limit_;
  if (!records && !bulk) return {.signals = signals};
  if (path_.window.open()) {
    if (path_.pacer.allows(now_)) return {.signals = signals, .records = records, .bulk = bulk};
    path_.window.held_back();
    path_.paced_until = path_.pacer.next_batch();
  }
  return {.signals = signals,
          .small_records = records && path_.window.open_to_small() && find_small_records()};
}

bool Composer::small_repeat_is_next() const {
  return !connection_.lost.empty() && state_.sent.at(connection_.lost.front()).content.size <= small_bytes;
}

// Brings them to the front.
bool Composer::find_small_records() {
  if (small_repeat_is_next()) return true;
  for (int tries = 0; tries < small_search && !connection_.sending.empty(); ++tries) {
    const Activity& next = turns::next_records(state_, connection_);
    if (next.queue.end() - state_.channels.at(next.channel).sent <= small_bytes) return true;
    turns::pass_records(state_, connection_, true);
  }
  return false;
}

void Composer::begin(Fragment& fragment, std::uint32_t size) {
  frame_ = FrameWriter({fragment.data, size}, tag_bytes_);
  last_ = nullptr;
  ack_now_ = repeats_data_ = false;
}

// It is expected to be lost, so it carries nothing and the window does not count it.
void Composer::add_size_probe(Fragment& fragment) {
  const std::uint16_t size = path_.frame_limit.send_probe();
  begin(fragment, size);
  frame_.add(chunk::Ping{});
  frame_.pad();
  remember({.kind = Content::Kind::size_probe, .size = size});
  ack_now_ = true;
  seal(fragment);
}

void Composer::add_data(const Plan& allowed) {
  if (allowed.small_records) {
    // What was to be repeated may have been acknowledged since, and leave the frame empty.
    do {
      small_repeat_is_next() ? add_first_repeat(connection_.lost) : add_next_records();
    } while (last_ == nullptr && frame_.room_after<chunk::Credit>() != 0 && find_small_records());
    return;
  }
  const bool bulk_first = allowed.bulk && std::exchange(connection_.bulks_turn, false) && !path_.probe_due;
  if (bulk_first) add_bulk();
  if (allowed.records) add_records();
  if (!allowed.bulk || bulk_first) return;
  connection_.bulks_turn = frame_.room_after<chunk::Bulk>() == 0;
  add_bulk();
}

void Composer::add_ack() {
  path_.received.write_ack(frame_, {.delay_us = wire_microseconds(now_ - path_.largest_arrived),
                                    .lag_us = wire_microseconds(state_.lag.get()),
                                    .marks = path_.marks_seen,
                                    .tick = Lull::tick_of(now_ + state_.config.to_time_of_day),
                                    .opens = connection_.opens_sent});
  path_.ack_deadline = never;
  path_.unacknowledged_bytes = 0;
  path_.ack_urgent = false;
}

// A signal says how the channel stands now, so a lost one is not repeated but said afresh.
void Composer::add_signals() {
  static_assert(sizeof(chunk::Credit) >= std::max(sizeof(chunk::Open), sizeof(chunk::Close)));
  while (!connection_.signalling.empty() && frame_.room_after<chunk::Credit>() != 0) {
    const Activity& activity = state_.activities.at(connection_.signalling.pop_front(state_.activities));
    const Channel& channel = state_.channels.at(activity.channel);
    const ChannelId id = state_.channels.id_at(activity.channel);
    Content content{.kind = Content::Kind::signal, .owner = raw(id)};
    if (!channel.open_at_both_ends()) {
      if (state_.wait_for_predecessor(activity.channel)) continue;
      chunk::Open open{.source = id,
                       .from = state_.ports.at(channel.port).id,
                       .to = channel.peer,
                       .serial = connection_.opens_sent++};
      open.proof = open_proof(activity.secret, connection_.remote_challenge, open);
      frame_.add(open);
    } else if (state_.may_close(channel)) {
      frame_.add(chunk::Close{channel.remote, channel.cause, connection_.opens_sent});
      content.kind = Content::Kind::close;
      ack_now_ = true;
    } else {
      frame_.add(credit::describe(state_, activity.channel));
    }
    remember(content);
  }
}

void Composer::add_first_repeat(SentQueue& lost) {
  if (repeat(state_.sent.at(lost.front()).content)) state_.sent.erase_at(lost.pop_front(state_.sent));
}

void Composer::add_repeats(SentQueue& lost) {
  for (std::uint32_t tried = no_index; !lost.empty() && lost.front() != tried;) {
    tried = lost.front();
    add_first_repeat(lost);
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
  Activity* const activity = state_.find_activity(*channel);
  if (activity == nullptr) return true;
  const std::uint64_t end = content.offset + content.size;
  const std::uint64_t begin =
      std::max(content.offset, is_bulk ? push->acknowledged.floor() : activity->queue.begin());
  if (begin >= end) return true;
  const std::size_t written =
      is_bulk ? write_bulk(index, begin, end - begin) : write_stream(*activity, begin, end - begin);
  if (written != 0) repeats_data_ = ack_now_ = true;
  content.offset = begin + written;
  content.size = static_cast<std::uint16_t>(end - content.offset);
  return content.size == 0;
}

void Composer::add_next_records() {
  Activity& activity = turns::next_records(state_, connection_);
  Channel& channel = state_.channels.at(activity.channel);
  const std::uint64_t allowed = std::min(activity.queue.end(), channel.outbound.limit());
  if (channel.sent < allowed) channel.sent += write_stream(activity, channel.sent, allowed - channel.sent);
  turns::pass_records(state_, connection_, channel.sent < allowed);
  if (channel.sent >= allowed && channel.sent < activity.queue.end()) {
    credit::request(state_, activity.channel);
    add_signals();
  }
}

void Composer::add_records() {
  add_repeats(connection_.lost);
  while (leads_ && !connection_.sending.empty() && frame_.room_after<chunk::Stream>() != 0)
    add_next_records();
}

void Composer::add_bulk() {
  add_repeats(connection_.lost_bulk);
  while (!connection_.pushing.empty() && frame_.room_after<chunk::Bulk>() != 0) {
    const std::uint32_t index = turns::next_push(state_, connection_);
    const Push& push = state_.pushes.at(index);
    turns::pushed(state_, connection_,
                  static_cast<std::uint32_t>(write_bulk(index, push.sent, push.bytes.size() - push.sent)));
    // While more follows, that will bring the acknowledgement soon enough.
    ack_now_ = ack_now_ || connection_.pushing.empty();
  }
}

std::size_t Composer::write_stream(Activity& activity, std::uint64_t offset, std::uint64_t size) {
  size = std::min(size, frame_.room_after<chunk::Stream>());
  if (size == 0) return 0;
  const ChannelId remote = state_.channels.at(activity.channel).remote;
  activity.queue.read(offset, frame_.add(chunk::Stream{remote, offset}, size));
  remember({Content::Kind::stream, static_cast<std::uint16_t>(size),
            raw(state_.channels.id_at(activity.channel)), offset});
  return size;
}

std::size_t Composer::write_bulk(std::uint32_t index, std::uint64_t offset, std::uint64_t size) {
  size = std::min(size, frame_.room_after<chunk::Bulk>());
  if (size == 0) return 0;
  const Push& push = state_.pushes.at(index);

  remember({Content::Kind::bulk, static_cast<std::uint16_t>(size), raw(state_.pushes.id_at(index)), offset});
  std::memcpy(frame_.add(bulk_header(push, offset), size).data(), push.bytes.data() + offset, size);
  // The next frame's bytes then arrive while this one's checksum is computed.
  const Bytes rest = push.bytes.subspan(offset + size);
  prefetch_to_read(rest.first(std::min(rest.size(), size)));
  return size;
}

void Composer::seal(Fragment& fragment) {
  if (repeats_data_) {
    ++path_.retransmitted_frames;
    state_.rails[path_.rail].counters.retransmitted_frames.add();
  }
  fragment.remote = path_.remote;
  fragment.flow = path_.source_port.flow();
  fragment.size = frame_.finish(next_header(ack_now_));
  ++path_.next_number;
  path_.tx_bytes += fragment.size;
}

}  // namespace sluice::dataplane
