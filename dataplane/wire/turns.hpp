// Who is waiting to send. Ports share each rail and each connection, and within a port's turn so do its
// channels, and its pushes.
#pragma once

#include <cstdint>

#include "dataplane/wire/state.hpp"

namespace sluice::dataplane::turns {

// While it lives, the rail's backlog begins with a path of the port that has had the least of that rail. The
// port is then charged for what the path has sent.
class RailTurn {
 public:
  // It compares no more paths than are `searched`.
  RailTurn(State& state, Rail& rail, int searched = 512) : rail_(rail) {
    if (state.ports.size() > 1) choose(state, searched);
  }
  RailTurn(const RailTurn&) = delete;
  RailTurn& operator=(const RailTurn&) = delete;
  ~RailTurn() {
    if (served_ != nullptr) rail_.service.charge(*served_, (path_->tx_bytes - sent_before_) * price_);
  }

 private:
  void choose(State& state, int searched);

  Rail& rail_;
  ServiceClock::Reading* served_ = nullptr;
  const Path* path_ = nullptr;
  std::uint64_t sent_before_ = 0;
  std::uint64_t price_ = 0;
};

Share& add_share(State& state, Activity& activity);

// The channel must be on a connection, and have an activity.
inline void queue_records(State& state, const Channel& channel) {
  Activity& activity = state.activities.at(channel.activity);
  Share& share = activity.share != no_index ? state.shares.at(activity.share) : add_share(state, activity);
  share.sending.push_back(state.activities, channel.activity);
  state.connections.at(channel.connection).sending.push_back(state.shares, activity.share);
}

// The activity whose records are next. There must be one.
inline Activity& next_records(const State& state, const Connection& connection) {
  return state.activities.at(state.shares.at(connection.sending.front()).sending.front());
}

// Whether no other waits behind it.
inline bool has_one_sender(const State& state, const Connection& connection) {
  return state.shares.at(connection.sending.front()).in_sending.next == no_index &&
         next_records(state, connection).in_sending.next == no_index;
}

// Ends its turn, and gives it another if it has `more`.
inline void pass_records(State& state, Connection& connection, bool more) {
  const std::uint32_t index = connection.sending.pop_front(state.shares);
  Share& share = state.shares.at(index);
  const std::uint32_t activity = share.sending.pop_front(state.activities);
  if (more) share.sending.push_back(state.activities, activity);
  if (!share.sending.empty()) connection.sending.push_back(state.shares, index);
}

void queue_push(State& state, std::uint32_t push);
void withdraw_push(State& state, std::uint32_t push);

// There must be one.
inline std::uint32_t next_push(const State& state, const Connection& connection) {
  return state.shares.at(connection.pushing.front()).pushing.front();
}

// That push has sent so many more bytes.
void pushed(State& state, Connection& connection, std::uint32_t bytes);

// Bytes of bulk that were never sent. Only the next few pushes are counted.
std::uint64_t bulk_waiting(const State& state, const Connection& connection);

// Takes the activity's records and pushes out of the queues.
void leave(State& state, std::uint32_t activity);

}  // namespace sluice::dataplane::turns
