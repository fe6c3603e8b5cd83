#include "dataplane/tx/recovery.hpp"

#include <algorithm>

namespace sluice::dataplane {
namespace {

constexpr std::uint64_t reordering_threshold = 3;
constexpr std::uint8_t max_backoff = 16;

// An idle peer is pinged this many times in a timeout, and a silent one at least this many.
constexpr int pings_per_timeout = 4;
constexpr int probes_per_timeout = 32;

// Walks an acknowledgement's ranges from the oldest, for frame numbers that only grow.
class AckCursor {
 public:
  AckCursor(std::uint64_t largest, Bytes ranges)
      : largest_(largest), ranges_(ranges), left_(ranges.size() / sizeof(chunk::AckRange)) {}

  bool covers(std::uint64_t number) {
    const std::uint64_t below = largest_ - number;
    for (; left_ != 0; --left_) {
      const auto range = load<chunk::AckRange>(&ranges_[(left_ - 1) * sizeof(chunk::AckRange)]);
      if (below >= range.below) return below - range.below < range.count;
    }
    return false;
  }

 private:
  std::uint64_t largest_;
  Bytes ranges_;
  std::size_t left_;
};

}  // namespace

void Recovery::acknowledged(std::uint32_t index, const chunk::Ack& ack, Bytes ranges, Instant now) {
  Connection& connection = state_.connections.at(index);
  Path& path = connection.path;
  AckCursor cursor(ack.largest, ranges);
  bool progress = false;
  for (std::uint32_t next = path.in_flight.front(); next != no_index;) {
    const std::uint32_t at = next;
    const SentChunk sent = state_.sent.at(at);
    if (sent.frame > ack.largest) break;
    next = sent.in_queue.next;
    if (!cursor.covers(sent.frame)) continue;
    if (sent.frame == ack.largest && sent.frame_bytes != 0) {
      path.round_trip.sample(now - sent.time, std::chrono::microseconds(ack.delay_us + 0));
    }
    path.window.acknowledged(sent.frame_bytes, sent.frame);
    path.frame_limit.acknowledged(sent.frame_bytes, now);
    path.in_flight.erase(state_.sent, at);
    state_.sent.erase_at(at);
    if (sent.content.kind == Content::Kind::loan) {
      const bool overtook = !path.in_flight.empty() && path.in_flight.front() != next;
      state_.end_loan(path, sent.content, !overtook && !path.window.lost_since(sent.content.offset));
    } else {
      confirm(sent.content);
    }
    progress = true;
  }
  if (progress) {
    path.quiet_since = now;
    path.silence = {};
    path.probes = 0;
  }
  path.acknowledged_end = std::max(path.acknowledged_end, ack.largest + 1);
  detect_losses(connection, now);
  if (connection.has_data()) state_.wake(index);
  set_timer(index);
}

void Recovery::confirm(const Content& content) {
  if (content.kind == Content::Kind::bulk) {
    Push* push = state_.pushes.find(PushId{content.owner});
    if (push == nullptr) return;
    push->acknowledged.add(content.offset, content.offset + content.size);
    if (push->acknowledged.floor() != push->bytes.size()) return;
    const Cookie cookie = push->cookie;
    const Channel& channel = state_.channels.at(push->channel);
    state_.remove_push(index_of(content.owner));
    return state_.listener(channel).pushed(cookie);
  }

  const ChannelId id{content.owner};
  Channel* channel = state_.channels.find(id);
  if (channel == nullptr) return;
  if (content.kind == Content::Kind::close) return state_.remove_channel(index_of(id));
  // This signal stood in for a Close that had to wait.
  if (content.kind == Content::Kind::signal && channel->has_said_all()) return state_.signal(index_of(id));
  if (content.kind != Content::Kind::stream) return;
  const std::size_t freed = channel->queue.acknowledge(state_.blocks, content.offset, content.size);
  if (freed == 0) return;
  if (channel->phase != Channel::Phase::closing) {
    state_.listener(*channel).freed(id, freed);
  } else if (channel->queue.size() == 0) {
    state_.signal(index_of(id));
  }
}

void Recovery::detect_losses(Connection& connection, Instant now) {
  Path& path = connection.path;
  path.loss_check = never;
  while (!path.in_flight.empty()) {
    const std::uint32_t at = path.in_flight.front();
    const SentChunk& sent = state_.sent.at(at);
    if (sent.frame >= path.acknowledged_end) return;
    const Instant overdue = sent.time + path.round_trip.loss_delay();
    if (path.acknowledged_end - sent.frame <= reordering_threshold && now < overdue) {
      path.loss_check = overdue;
      return;
    }
    path.window.lost(sent.frame_bytes, sent.frame, path.next_number);
    path.frame_limit.lost(sent.frame_bytes, sent.frame, path.next_number, now);
    path.in_flight.erase(state_.sent, at);
    if (sent.content.kind == Content::Kind::loan) state_.end_loan(path, sent.content, false);
    if (sent.repeated) {
      state_.sent.erase_at(at);
    } else {
      connection.lost.push_back(state_.sent, at);
    }
  }
}

Duration Recovery::patience(const Path& path) const {
  const Duration timeout =
      state_.config.timeout == Duration::zero() ? default_timeout : state_.config.timeout;
  if (path.in_flight.empty()) return timeout / pings_per_timeout;
  return std::min(path.round_trip.probe_delay() * (1U << path.probes), timeout / probes_per_timeout);
}

void Recovery::set_timer(std::uint32_t index) {
  const Path& path = state_.connections.at(index).path;
  const Instant ack = path.ack_urgent ? never : path.ack_deadline;
  state_.timers.no_later_than(index, std::min({ack, path.loss_check, path.quiet_since + patience(path)}));
}

bool Recovery::expire(std::uint32_t index, Instant now) {
  Connection& connection = state_.connections.at(index);
  Path& path = connection.path;
  if (now >= path.ack_deadline) path.ack_urgent = true;
  if (now >= path.loss_check) detect_losses(connection, now);
  if (const Duration waited = patience(path); now >= path.quiet_since + waited) {
    if (connection.channels.empty() && path.in_flight.empty()) return false;
    path.silence += waited;
    if (state_.config.timeout != Duration::zero() && path.silence >= state_.config.timeout) return false;
    path.quiet_since = now;
    probe(connection);
  }
  if (path.ack_urgent || path.probe_due || !connection.lost.empty()) state_.wake(index);
  set_timer(index);
  return true;
}

// Silence does not prove loss, so the window stays as it is. The first probe repeats the oldest chunk,
// which mends a lost tail at once; later ones only ask, since the peer is probably just busy.
void Recovery::probe(Connection& connection) {
  Path& path = connection.path;
  path.probe_due = true;
  if (path.in_flight.empty()) return;
  SentChunk& oldest = state_.sent.at(path.in_flight.front());
  if (!oldest.repeated) {
    oldest.repeated = true;
    connection.lost.push_back(state_.sent, index_of(state_.sent.emplace(oldest.content).id));
  }
  if (path.probes < max_backoff) ++path.probes;
}

}  // namespace sluice::dataplane
