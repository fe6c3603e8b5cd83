#include "dataplane/connections.hpp"

#include <vector>

namespace sluice::dataplane {
namespace {

// So that every run, and not only one of years, takes the serial through its wrap.
constexpr std::uint32_t first_open_serial = ~std::uint32_t{0} - 2;

}  // namespace

// Each site is tried, so that a client with a wrong address holds up and fails nobody else.
void Connections::place(std::uint32_t channel, Incarnation peer) {
  const auto [index, added] = state_.connection_to(peer);
  Connection& connection = state_.connections.at(index);
  const Site site = state_.activate(channel).site;
  if (!connection.established() && (std::exchange(connection.site, site) != site || added)) {
    state_.questions.emplace_back(ask::Connect{peer, site});
  }
  state_.join(channel, index);
  if (!connection.established()) state_.seek(channel);
}

void Connections::apply(const decide::Established& decision, Instant now) {
  const std::uint32_t index = state_.connection_to(decision.peer).first;
  Connection& connection = state_.connections.at(index);
  const PathPlans& plans = decision.plans;
  state_.end_seeking(index);
  connection.local_id = decision.local_id;
  connection.remote_id = decision.remote_id;
  connection.site = {plans.paths[plans.proven].remote, decision.remote_engine};
  connection.local_challenge = decision.local_challenge;
  connection.remote_challenge = decision.remote_challenge;
  connection.opens_sent = connection.opens_heard_of = connection.first_fresh_open = first_open_serial;
  connection.path_count = plans.count;

  for (PathId id = 0; id < plans.count; ++id) {
    const PathPlan& plan = plans.paths[id];
    const auto [slot, path] = state_.paths.emplace(index, id, plan.rail);
    connection.path_by_id[id] = index_of(slot);
    path.remote = plan.remote;
    path.frame_limit = FrameLimit(plan.frame_size);
    path.window = {plan.frame_size, plan.remote_receive_bytes};
    path.next_number = state_.config.first_frame_number;
    path.quiet_since = now;
    path.probe_due = id != plans.proven;
    if (id == plans.proven) path.health = Path::Health::up;
    state_.prompt(index_of(slot));
    recovery_.set_timer(index_of(slot));
  }
  connection.lead = connection.path_by_id[plans.proven];

  const std::size_t slot = index_of(decision.local_id);
  if (slot >= state_.connection_by_id.size()) state_.connection_by_id.resize(slot + 1, no_index);
  state_.connection_by_id[slot] = index;
}

void Connections::apply(const decide::Broken& decision) {
  const std::uint32_t index = state_.find_connection(decision.connection);
  if (index == no_index) return;
  const Connection& connection = state_.connections.at(index);
  const Incarnation peer = connection.peer;

  // The peer lives, but had let the connection go. A channel that it never accepted has sent nothing,
  // and can start again on a new one.
  std::vector<std::uint32_t> unopened;
  if (decision.cause == Errc::peer_unreachable) {
    connection.channels.for_each(state_.channels, [&](std::uint32_t channel) {
      if (state_.channels.at(channel).open_at_both_ends()) return;
      state_.leave_connection(channel);
      unopened.push_back(channel);
    });
  }
  remove(index, decision.cause);
  for (const std::uint32_t channel : unopened) place(channel, peer);
}

void Connections::apply(const decide::Unreachable& decision) {
  const auto found = state_.connection_by_peer.find(decision.peer);
  if (found == state_.connection_by_peer.end() || state_.connections.at(found->second).established()) return;
  const std::uint32_t index = found->second;
  Connection& connection = state_.connections.at(index);
  if (connection.site == decision.site) connection.site = {};
  const std::uint32_t before = connection.channel_count;
  for (std::uint32_t channel = 0; (channel = state_.first_seeker(index, decision.site)) != no_index;)
    delivery_.end(channel, decision.cause);
  if (connection.channel_count != before) state_.counters.connection_failures.add();
  if (connection.channels.empty()) state_.remove_connection(index);
}

std::size_t Connections::expire(Instant now) {
  std::size_t dropped = 0;
  while (state_.timers.next() <= now) {
    const std::uint32_t index = state_.timers.pop();
    if (recovery_.expire(index, now)) continue;
    drop(state_.paths.at(index).connection, Errc::peer_unreachable);
    ++dropped;
  }
  return dropped;
}

void Connections::drop(std::uint32_t index, Errc cause) {
  const Connection& connection = state_.connections.at(index);
  if (connection.established()) state_.questions.emplace_back(ask::Forget{connection.local_id, cause});
  remove(index, cause);
}

void Connections::remove(std::uint32_t index, Errc cause) {
  const Connection& connection = state_.connections.at(index);
  if (!connection.channels.empty() && cause != Errc::peer_closed) state_.counters.connection_failures.add();
  while (!connection.channels.empty()) delivery_.end(connection.channels.front(), cause);
  state_.remove_connection(index);
}

}  // namespace sluice::dataplane
