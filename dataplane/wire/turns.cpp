#include "dataplane/wire/turns.hpp"

namespace sluice::dataplane::turns {
namespace {

constexpr std::uint32_t share_quantum = 32 << 10;
// A push yields to its port's next after this much, so that a huge one delays others only so long.
constexpr std::uint64_t push_quantum = 1 << 20;

Activity& activity_of(const State& state, std::uint32_t push) {
  return state.activities.at(state.channels.at(state.pushes.at(push).channel).activity);
}

constexpr std::uint64_t long_queue = 8 << 20;

// Counts no more pushes than are `left`.
std::uint64_t bulk_waiting(const State& state, const Share& share, int& left) {
  std::uint64_t bytes = 0;
  for (std::uint32_t push = share.pushing.front(); push != no_index && left != 0;
       push = state.pushes.at(push).in_share.next, --left) {
    bytes += state.pushes.at(push).bytes.size() - state.pushes.at(push).sent;
  }
  return bytes;
}

std::uint64_t price_for(const State& state, const Share& share) {
  int left = 32;
  const std::uint64_t bytes = bulk_waiting(state, share, left);
  return bytes > (left == 0 ? long_queue / 2 : long_queue) ? ServiceClock::price_from_long_queue
                                                           : ServiceClock::price;
}

// Null if the path has nothing new to send, or its rail is one of those past the first few, where paths take
// plain turns.
ServiceClock::Reading* served_for(const State& state, const Path& path) {
  const Connection& connection = state.connections.at(path.connection);
  const std::uint32_t share =
      (connection.pushing.empty() ? connection.sending.front() : connection.pushing.front());
  if (share == no_index || state.shares.at(share).port == no_index || path.rail >= max_paths) return nullptr;
  return &state.ports.at(state.shares.at(share).port).served[path.rail];
}

void end_quantum(State& state, Connection& connection, Share& share) {
  ServiceClock& clock = connection.bulk_service;
  const std::uint32_t next = share.in_pushing.next;
  const std::uint64_t price = next == no_index ? ServiceClock::price : price_for(state, share);
  clock.charge(share.pushed, price * std::exchange(share.pushed_this_turn, 0));
  if (next == no_index || clock.standing(share.pushed) < clock.standing(state.shares.at(next).pushed)) return;
  connection.pushing.push_back(state.shares, connection.pushing.pop_front(state.shares));
}

}  // namespace

void RailTurn::choose(State& state, int searched) {
  std::uint32_t best = no_index;
  std::uint32_t index = rail_.backlog.front();
  for (int left = searched; left != 0 && index != no_index; --left) {
    const Path& path = state.paths.at(index);
    ServiceClock::Reading* const served = served_for(state, path);
    if (served == nullptr || best == no_index ||
        rail_.service.standing(*served) < rail_.service.standing(*served_)) {
      best = index;
      served_ = served;
    }
    if (served == nullptr) break;
    index = path.in_backlog.next;
  }
  rail_.backlog.move_to_front(state.paths, best);
  path_ = &state.paths.at(best);
  sent_before_ = path_->tx_bytes;
  const std::uint32_t pusher = state.connections.at(path_->connection).pushing.front();
  price_ = pusher == no_index ? ServiceClock::price : price_for(state, state.shares.at(pusher));
}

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
  if (share.pushed_this_turn >= share_quantum) end_quantum(state, connection, share);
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
    bytes += bulk_waiting(state, state.shares.at(share), left);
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
