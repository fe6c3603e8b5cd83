#include "dataplane/tx/recovery.hpp"

#include <algorithm>

#include "dataplane/tx/failover.hpp"

namespace sluice::dataplane {
namespace {

constexpr std::uint64_t reordering_threshold = 3;
constexpr std::uint8_t max_backoff = 16;

// An idle peer is pinged this many times in a timeout, and a silent one at least this many.
constexpr int pings_per_timeout = 4;
constexpr int probes_per_timeout = 32;

// Less could be a queue that has just built up.
constexpr Duration silence_to_search = std::chrono::milliseconds(4);

// Where there is another path to move to, the first probes are no further apart than this, or two round
// trips.
constexpr Duration failover_patience = std::chrono::milliseconds(10);
// The most between the probes of a path that is down, while there is bulk for it and while there is none.
constexpr Duration rejoin_patience = std::chrono::milliseconds(100);
constexpr Duration idle_rejoin_patience = std::chrono::milliseconds(2500);

// Walks an acknowledgement's ranges from the oldest, for frame numbers that only grow.
class AckCursor {
 public:
  AckCursor(std::uint64_t largest, Bytes ranges)
      : largest_(largest), ranges_(ranges), left_(ranges.size() / sizeof(chunk::AckRange)) {}

  // What it says of a frame, and of how many in a row from that one.
  struct Verdict {
    bool covered;
    std::uint64_t frames;
  };

  Verdict judge(std::uint64_t number) {
    const std::uint64_t below = largest_ - number;
    for (; left_ != 0; --left_) {
      const auto range = load<chunk::AckRange>(&ranges_[(left_ - 1) * sizeof(chunk::AckRange)]);
      if (below < range.below) continue;
      const std::uint64_t frames = below - range.below + 1;
      return frames <= range.count ? Verdict{true, frames} : Verdict{false, frames - range.count};
    }
    return {false, below + 1};
  }

 private:
  std::uint64_t largest_;
  Bytes ranges_;
  std::size_t left_;
};

void pause_in_step(Path& path, Lull::Due due, Duration round_trip, Instant now) {
  if (path.window.rivalry().sounding()) return;
  if (due == Lull::Due::lull) {
    path.lull.join(round_trip);
    path.window.lull_began();
    path.pacer.pause(Lull::draining(round_trip), Lull::timing(round_trip), now);
    return;
  }
  // One round's delay may only be a host that was kept waiting, so the smoothed round trip has the last word.
  const bool queued = path.window.rivalry().contested() || round_trip >= Lull::far;
  if (queued && path.window.wants_sounding() && !path.pacer.paused(now))
    path.pacer.pause(std::min(path.window.sound(now), 2 * round_trip), {}, now);
}

}  // namespace

void Recovery::acknowledged(std::uint32_t index, const chunk::Ack& ack, Bytes ranges, Instant now) {
  Path& path = state_.paths.at(index);
  Connection& connection = state_.connections.at(path.connection);
  CongestionWindow::Feedback feedback = settle(path, ack, ranges, now);
  const bool newest = ack.largest >= path.acknowledged_end;
  if (newest) {
    path.acknowledged_end = ack.largest + 1;
    feedback.marks = static_cast<std::uint16_t>(ack.marks - std::exchange(path.marks_heard, +ack.marks));
  }
  detect_losses(path, now);
  if (newest || feedback.frames != 0) {
    const Duration round_trip = path.round_trip.hopeful();
    path.window.acknowledged(feedback, now);
    path.pacer.set_rate(path.window.paced_bytes(), round_trip, state_.lag.get());
    const Lull::Due due = newest ? path.lull.hear(ack.tick, round_trip) : Lull::Due::nothing;
    if (due != Lull::Due::nothing && (path.window.busy() || connection.has_bulk()))
      pause_in_step(path, due, round_trip, now);
    path.quiet_since = now;
    path.silence = {};
    path.probes = 0;
    if (!path.up()) failover::rejoin(state_, index, now);
  }
  if (connection.has_records() || connection.has_bulk()) state_.wake(connection);
  set_timer(index);
}

CongestionWindow::Feedback Recovery::settle(Path& path, const chunk::Ack& ack, Bytes ranges, Instant now) {
  using std::chrono::microseconds;
  FrameCounters& counters = state_.rails[path.rail].counters;
  CongestionWindow::Feedback feedback{.host_lag = state_.lag.get() + microseconds(+ack.lag_us),
                                      .largest = ack.largest,
                                      .next_number = path.next_number};
  AckCursor cursor(ack.largest, ranges);
  std::uint8_t oldest_flow = 0;
  for (std::uint32_t next = path.in_flight.front(); next != no_index;) {
    const std::uint32_t at = next;
    if (state_.sent.at(at).frame > ack.largest) break;
    const AckCursor::Verdict verdict = cursor.judge(state_.sent.at(at).frame);
    state_.split_run(path, at, verdict.frames);
    SentChunk sent = state_.sent.at(at);
    next = sent.in_queue.next;
    if (!verdict.covered) continue;
    if (sent.frame_bytes != 0) {
      const std::uint32_t frames = sent.more + 1U;
      if (feedback.frames == 0) oldest_flow = sent.flow;
      feedback.frames += frames;
      feedback.bytes += frames * sent.frame_bytes;
      sent.content.size = static_cast<std::uint16_t>(frames * sent.content.size);
      path.frame_limit.acknowledged(sent.frame_bytes);
      if (sent.frame + sent.more == ack.largest) {
        Instant& last_answered = state_.connections.at(path.connection).last_answered;
        last_answered = std::max(last_answered, sent.time);
        const Duration measured = now - sent.time;
        const Duration held = microseconds(+ack.delay_us);
        path.round_trip.sample(measured, held);
        if (measured > held) feedback.round_trip = measured - held;
        counters.round_trip.record(std::min(measured, feedback.round_trip));
      }
    }
    path.in_flight.erase(state_.sent, at);
    state_.sent.erase_at(at);
    if (sent.content.worth_repeating()) {
      confirm(sent.content, now);
    } else if (sent.content.kind == Content::Kind::loan) {
      const bool overtook = !path.in_flight.empty() && path.in_flight.front() != next;
      state_.end_loan(path, sent.content, !overtook && path.lost_end <= sent.content.offset);
    } else if (sent.content.kind == Content::Kind::size_probe) {
      path.frame_limit.probe_arrived(sent.content.size, now);
    }
  }
  if (feedback.frames != 0 && path.source_port.answered(oldest_flow, feedback.frames))
    counters.port_changes.add();
  return feedback;
}

void Recovery::confirm_bulk(PushId id, std::uint64_t offset, std::uint64_t size) {
  Push* push = state_.pushes.find(id);
  if (push == nullptr) return;
  push->acknowledged.add(offset, offset + size);
  if (push->acknowledged.floor() != push->bytes.size()) return;
  const Cookie cookie = push->cookie;
  const Channel& channel = state_.channels.at(push->channel);
  state_.remove_push(index_of(id));
  state_.listener(channel).pushed(cookie);
}

void Recovery::confirm(const Content& content, Instant now) {
  if (content.kind == Content::Kind::bulk)
    return confirm_bulk(PushId{content.owner}, content.offset, content.size);
  const ChannelId id{content.owner};
  const Channel* channel = state_.channels.find(id);
  if (channel == nullptr || channel->activity == no_index) return;
  if (content.kind == Content::Kind::close) return state_.remove_channel(index_of(id));
  if (content.kind != Content::Kind::stream) return;

  Activity& activity = state_.activities.at(channel->activity);
  const std::size_t freed = activity.queue.acknowledge(state_.blocks, content.offset, content.size);
  if (freed == 0) return;
  if (activity.timed_since != never && activity.queue.begin() >= activity.timed_end) {
    state_.counters.delivery.record(now - std::exchange(activity.timed_since, never));
  }
  if (channel->phase != Channel::Phase::closing) {
    state_.listener(*channel).freed(id, freed);
  } else if (activity.queue.size() == 0) {
    state_.signal(index_of(id));
  }
}

void Recovery::detect_losses(Path& path, Instant now) {
  FrameCounters& counters = state_.rails[path.rail].counters;
  path.loss_check = never;
  while (!path.in_flight.empty()) {
    const SentChunk& sent = state_.sent.at(path.in_flight.front());
    if (sent.frame >= path.acknowledged_end) return;
    const Instant overdue = sent.time + path.round_trip.loss_delay();
    if (path.acknowledged_end - sent.frame <= reordering_threshold && now < overdue) {
      path.loss_check = overdue;
      return;
    }
    if (sent.frame_bytes != 0) {
      path.window.lost(sent.frame_bytes, sent.frame);
      if (path.frame_limit.lost(sent.frame_bytes, sent.frame, path.next_number))
        counters.mtu_reductions.add();
      const bool this_way = sent.flow == path.source_port.flow();
      if (this_way && path.source_port.lost(sent.frame, path.next_number)) counters.port_changes.add();
    }
    failover::give_up(state_, path, path.in_flight.front(), now);
  }
}

Duration Recovery::patience(const Path& path) const {
  const Duration timeout =
      state_.config.timeout == Duration::zero() ? default_timeout : state_.config.timeout;
  if (path.up() && path.in_flight.empty()) return timeout / pings_per_timeout;
  const Duration backed_off = path.round_trip.probe_delay() * (1U << path.probes);
  if (!path.up()) return std::min(backed_off, path.missed ? rejoin_patience : idle_rejoin_patience);
  if (path.probes <= Path::probes_to_search && state_.connections.at(path.connection).path_count > 1) {
    return std::min({backed_off, std::max(failover_patience, 2 * path.round_trip.hopeful()),
                     timeout / probes_per_timeout});
  }
  return std::min(backed_off, timeout / probes_per_timeout);
}

void Recovery::set_timer(std::uint32_t index) {
  const Path& path = state_.paths.at(index);
  const Instant ack = path.ack_urgent ? never : path.ack_deadline;
  state_.timers.no_later_than(
      index, std::min({ack, path.loss_check, path.paced_until, path.quiet_since + patience(path)}));
}

bool Recovery::expire(std::uint32_t index, Instant now) {
  Path& path = state_.paths.at(index);
  const Connection& connection = state_.connections.at(path.connection);
  if (now >= path.ack_deadline) path.ack_urgent = true;
  if (now >= path.paced_until) {
    path.paced_until = never;
    state_.defer(index);
  }
  if (now >= path.loss_check) {
    detect_losses(path, now);
    state_.wake(connection);
  }
  if (const Duration waited = patience(path); now >= path.quiet_since + waited) {
    if (!path.in_flight.empty()) failover::silent(state_, index, now);
    if (path.up()) {
      if (connection.channels.empty() && path.in_flight.empty()) return false;
      path.silence += waited;
      if (state_.config.timeout != Duration::zero() && path.silence >= state_.config.timeout) return false;
    }
    probe(index, now);
  }
  if (path.ack_urgent || path.probe_due) state_.prompt(index);
  set_timer(index);
  return true;
}

// Silence does not prove loss, so the window stays as it is. The first probe repeats the oldest chunk,
// which mends a lost tail at once; later ones only ask, since the peer is probably just busy.
void Recovery::probe(std::uint32_t index, Instant now) {
  Path& path = state_.paths.at(index);
  Rail& rail = state_.rails[path.rail];
  path.quiet_since = now;
  path.probe_due = true;
  path.missed = false;
  if (path.up() && path.in_flight.empty()) {
    // What it carried long ago must not keep it out of the stripe for ever.
    path.window.forget_speed();
    rail.driver->link_up(now);
    return;
  }
  rail.counters.probes.add();
  if (path.probes < max_backoff) ++path.probes;
  if (path.in_flight.empty()) return;
  const Duration unanswered = now - state_.sent.at(path.in_flight.front()).time;
  if (path.probes >= Path::probes_to_search && unanswered >= silence_to_search) path.source_port.search();
  if (path.probes == max_backoff) forget_pings(path);
  SentChunk& oldest = state_.sent.at(path.in_flight.front());
  if (oldest.content.worth_repeating() && !std::exchange(oldest.repeated, true)) {
    const std::uint32_t copy = index_of(state_.sent.emplace(oldest.content).id);
    state_.connections.at(path.connection).lost_queue(oldest.content).push_back(state_.sent, copy);
  }
}

// A path may be silent for ever, and its probes must not pile up.
void Recovery::forget_pings(Path& path) {
  path.in_flight.for_each(state_.sent, [&](std::uint32_t at) {
    const SentChunk& sent = state_.sent.at(at);
    if (sent.content.kind != Content::Kind::ping || at == path.in_flight.front() ||
        sent.in_queue.next == no_index)
      return;
    path.window.withdraw(sent.frame_bytes);
    path.in_flight.erase(state_.sent, at);
    state_.sent.erase_at(at);
  });
}

}  // namespace sluice::dataplane
