#include "dataplane/tx/failover.hpp"

#include <algorithm>
#include <chrono>

namespace sluice::dataplane::failover {
namespace {

constexpr std::uint8_t probes_to_fail = 2;
constexpr Duration longest_backed_up = std::chrono::milliseconds(20);

// Records stay on one path, so that they arrive in order, and leave it only for one that is clearly quicker.
void choose_lead(State& state, Connection& connection) {
  for (const std::uint32_t index : connection.paths()) {
    const Path& lead = state.paths.at(connection.lead);
    const Path& path = state.paths.at(index);
    const bool quicker = path.window.lowest_round_trip() < lead.window.lowest_round_trip() / 2;
    if (path.up() && (!lead.up() || quicker)) connection.lead = index;
  }
  state.wake(connection);
}

void leave(State& state, std::uint32_t index, Instant now) {
  Path& path = state.paths.at(index);
  Connection& connection = state.connections.at(path.connection);
  const auto is_alternative = [&](std::uint32_t other) {
    return other != index && state.paths.at(other).up();
  };
  if (!path.up() || std::ranges::none_of(connection.paths(), is_alternative)) return;
  while (!path.in_flight.empty()) give_up(state, path, path.in_flight.front(), now);
  path.window.restart();
  path.pacer = {};
  path.loss_check = never;
  path.probe_due = true;
  state.set_health(path, Path::Health::down);
  state.rails[path.rail].counters.failovers.add();
  state.prompt(index);
  choose_lead(state, connection);
}

}  // namespace

void give_up(State& state, Path& path, std::uint32_t chunk, Instant now) {
  state.split_run(path, chunk, 1);
  const SentChunk& sent = state.sent.at(chunk);
  path.in_flight.erase(state.sent, chunk);
  path.lost_end = std::max(path.lost_end, sent.frame + 1);
  if (sent.frame_bytes != 0) state.rails[path.rail].counters.lost_frames.add();
  if (sent.content.kind == Content::Kind::loan) state.end_loan(path, sent.content, false);
  if (sent.content.kind == Content::Kind::size_probe) path.frame_limit.probe_lost(sent.content.size, now);
  if (sent.content.worth_repeating() && !sent.repeated) {
    state.connections.at(path.connection).lost_queue(sent.content).push_back(state.sent, chunk);
  } else {
    state.sent.erase_at(chunk);
  }
}

void silent(State& state, std::uint32_t index, Instant now) {
  const Path& path = state.paths.at(index);
  const Connection& connection = state.connections.at(path.connection);
  if (connection.path_count == 1 || !path.up()) return;
  // Answers that were already on their way when the silence began prove nothing.
  const Instant began = state.sent.at(path.in_flight.front()).time;
  const bool others_answer =
      path.probes >= probes_to_fail && connection.last_answered > began + (path.quiet_since - began) / 2;
  if (others_answer || !state.rails[path.rail].driver->link_up(now)) leave(state, index, now);
  if (!path.up() || path.probes == 0) return;
  for (const std::uint32_t other : connection.paths()) {
    state.paths.at(other).probe_due = true;
    state.prompt(other);
  }
}

void rejoin(State& state, std::uint32_t index, Instant now) {
  Path& path = state.paths.at(index);
  Connection& connection = state.connections.at(path.connection);
  if (path.health == Path::Health::down) state.rails[path.rail].counters.rejoins.add();
  state.set_health(path, Path::Health::up);
  // One that was silent stayed up only for want of another, and its timer has backed off.
  for (const std::uint32_t other : connection.paths()) {
    if (state.paths.at(other).probes > Path::probes_to_search) leave(state, other, now);
  }
  choose_lead(state, connection);
}

void backed_up(State& state, Rail& rail, Instant now) {
  rail.backed_up_since = std::min(rail.backed_up_since, now);
  if (now - rail.backed_up_since < longest_backed_up) return;
  rail.backed_up_since = now;
  rail.backlog.for_each(state.paths, [&](std::uint32_t index) { state.prompt(index); });
  rail.prompt.for_each(state.paths, [&](std::uint32_t index) { leave(state, index, now); });
}

}  // namespace sluice::dataplane::failover
