#include "dataplane/wire/turns.hpp"

namespace sluice::dataplane::turns {
namespace {

constexpr std::uint32_t share_quantum = 32 << 10;
// A push yields to its port's next after this much, so that a huge one delays others only so long.
constexpr std::uint64_t push_quantum = 1 << 20;

Activity& activity_of(const State& state, std::uint32_t push) {
  return state.activities.at(state.channels.at(state.pushes.at(push).channel).activity);
}

}  // namespace

Share& add_share(State& state, Activity& activity) {
  const Channel& channel = state.channels.at(activity.channel);
  const auto [found, added] =
      state.share_by_connection_and_port.try_emplace({channel.connection, channel.port});
  if (added) found->second = index_of(state.shares.emplace(channel.connection, channel.port).id);
  activity.share = found->second;
  Share& share = state.shares.at(activity.share);
  ++share.activities;
  return share;
}

void queue_push(State& state, std::uint32_t push) {
  Activity& activity = activity_of(state, push);
  Share& share = activity.share != no_index ? state.shares.at(activity.share) : add_share(state, activity);
  share.pushing.push_back(state.pushes, push);
  state.connections.at(share.connection).pushing.push_back(state.shares, activity.share);
}

void withdraw_push(State& state, std::uint32_t push) {
  if (!state.pushes.at(push).in_share.listed()) return;
  const std::uint32_t index = activity_of(state, push).share;
  Share& share = state.shares.at(index);
  share.pushing.erase(state.pushes, push);
  if (share.pushing.empty()) state.connections.at(share.connection).pushing.erase(state.shares, index);
}

void pushed(State& state, Connection& connection, std::uint32_t bytes) {
  Share& share = state.shares.at(connection.pushing.front());
  const std::uint32_t index = share.pushing.front();
  Push& push = state.pushes.at(index);
  push.sent += bytes;
  share.pushed_this_turn += bytes;
  if (share.pushed_this_turn >= share_quantum) {
    share.pushed_this_turn -= share_quantum;
    connection.pushing.push_back(state.shares, connection.pushing.pop_front(state.shares));
  }
  if (push.sent == push.bytes.size()) {
    withdraw_push(state, index);
  } else if (push.sent % push_quantum < bytes) {
    share.pushing.push_back(state.pushes, share.pushing.pop_front(state.pushes));
  }
}

std::uint64_t bulk_waiting(const State& state, const Connection& connection) {
  int left = 32;
  std::uint64_t bytes = 0;
  for (std::uint32_t share = connection.pushing.front(); share != no_index && left != 0;
       share = state.shares.at(share).in_pushing.next) {
    for (std::uint32_t push = state.shares.at(share).pushing.front(); push != no_index && left != 0;
         push = state.pushes.at(push).in_share.next, --left) {
      bytes += state.pushes.at(push).bytes.size() - state.pushes.at(push).sent;
    }
  }
  return bytes;
}

void leave(State& state, std::uint32_t activity) {
  Activity& leaving = state.activities.at(activity);
  if (leaving.share == no_index) return;
  leaving.pushes.for_each(state.pushes, [&](std::uint32_t push) { withdraw_push(state, push); });
  const std::uint32_t index = std::exchange(leaving.share, no_index);
  Share& share = state.shares.at(index);
  share.sending.erase(state.activities, activity);
  if (share.sending.empty()) state.connections.at(share.connection).sending.erase(state.shares, index);
  if (--share.activities != 0) return;
  state.share_by_connection_and_port.erase({share.connection, share.port});
  state.shares.erase_at(index);
}

}  // namespace sluice::dataplane::turns
