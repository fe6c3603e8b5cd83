#include "dataplane/connections.hpp"

#include <vector>

namespace sluice::dataplane {

void Connections::place(std::uint32_t channel, const ask::Connect& peer) {
  const auto [index, added] = state_.connection_to(peer.peer);
  if (added) state_.questions.emplace_back(peer);
  state_.join(channel, index);
}

void Connections::apply(const decide::Established& decision, Instant now) {
  const std::uint32_t index = state_.connection_to(decision.peer).first;
  Connection& connection = state_.connections.at(index);
  connection.local_id = decision.local_id;
  connection.remote_id = decision.remote_id;
  connection.remote_engine = decision.remote_engine;
  connection.local_challenge = decision.local_challenge;
  connection.remote_challenge = decision.remote_challenge;

  Path& path = connection.path;
  path.rail = decision.rail;
  path.remote = decision.remote;
  path.frame_limit = FrameLimit(decision.frame_size);
  path.window = {decision.frame_size, decision.remote_receive_bytes};
  path.next_number = state_.config.first_frame_number;
  path.quiet_since = now;

  const std::size_t slot = index_of(decision.local_id);
  if (slot >= state_.connection_by_id.size()) state_.connection_by_id.resize(slot + 1, no_index);
  state_.connection_by_id[slot] = index;
  state_.wake(index);
  recovery_.set_timer(index);
}

void Connections::apply(const decide::Broken& decision) {
  const std::uint32_t index = state_.find_connection(decision.connection);
  if (index == no_index) return;
  const Connection& connection = state_.connections.at(index);
  const ask::Connect peer{connection.peer, connection.path.remote, connection.remote_engine};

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
  remove(found->second, decision.cause);
}

std::size_t Connections::expire(Instant now) {
  std::size_t dropped = 0;
  while (state_.timers.next() <= now) {
    const std::uint32_t index = state_.timers.pop();
    if (recovery_.expire(index, now)) continue;
    drop(index, Errc::peer_unreachable);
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
