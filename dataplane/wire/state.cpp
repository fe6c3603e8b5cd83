#include "dataplane/wire/state.hpp"

#include <algorithm>
#include <memory>

#include "dataplane/wire/credit.hpp"
#include "dataplane/wire/turns.hpp"

namespace sluice::dataplane {
namespace {

constexpr std::size_t burst_of_activities = 1024;
constexpr Duration tidy_interval = std::chrono::seconds(1);

// If most slots are unused, frees those past the last live one, and has the lowest used next. Returns how
// many it still has. Values keep their indices but move, and ids start again, so it suits only a table whose
// entries are named by index.
template <class T>
std::size_t shrink(SlotTable<State::Slot, T>& table) {
  std::vector<std::uint32_t> generations = table.generations();
  std::size_t end = 0;
  table.for_each([&](State::Slot id, const T&) { end = index_of(id) + std::size_t{1}; });
  if (2 * table.size() > generations.size()) return generations.size();
  std::vector<std::pair<std::uint32_t, T>> live;
  live.reserve(table.size());
  table.for_each([&](State::Slot id, T& value) { live.emplace_back(index_of(id), std::move(value)); });
  std::destroy_at(&table);
  std::construct_at(&table)->restore(std::span(generations).first(end));
  for (auto& [index, value] : live) table.at(index) = std::move(value);
  return end;
}

bool is_idle(const Channel& channel, const Activity& activity) {
  const bool listed = activity.in_signalling.listed() || activity.in_sending.listed() ||
                      activity.in_starving.listed() || activity.in_stalled.listed() ||
                      activity.in_closing.listed();
  return !listed && activity.predecessor == no_index && channel.phase == Channel::Phase::live &&
         channel.open_at_both_ends() && activity.queue.size() == 0 && activity.held == nullptr &&
         activity.sinks.empty() && activity.pushes.empty() && activity.wanted_in <= channel.inbound.limit();
}

}  // namespace

State::State(const EngineConfig& settings)
    : config(settings),
      ports(config.first_generation),
      channels(config.first_generation),
      sinks(config.first_generation),
      pushes(config.first_generation) {}

State::~State() {
  activities.for_each([&](Slot, Activity& activity) { activity.queue.release(blocks); });
}

std::pair<std::uint32_t, bool> State::connection_to(Incarnation peer) {
  const auto [found, added] = connection_by_peer.try_emplace(peer);
  if (added) {
    const auto entry = connections.emplace();
    entry.value.peer = peer;
    found->second = index_of(entry.id);
    counters.connections.add();
  }
  return {found->second, added};
}

void State::remove_connection(std::uint32_t index) {
  if (offload != nullptr) offload->forget(index);
  Connection& connection = connections.at(index);
  const auto clear = [&](SentQueue& queue) {
    while (!queue.empty()) sent.erase_at(queue.pop_front(sent));
  };
  for (const std::uint32_t at : connection.paths()) {
    Path& path = paths.at(at);
    path.in_flight.for_each(sent, [&](std::uint32_t chunk) {
      if (sent.at(chunk).content.kind == Content::Kind::loan) end_loan(path, sent.at(chunk).content, false);
    });
    clear(path.in_flight);
    set_health(path, Path::Health::untried);
    rails[path.rail].prompt.erase(paths, at);
    rails[path.rail].backlog.erase(paths, at);
    timers.cancel(at);
    paths.erase_at(at);
  }
  clear(connection.lost);
  clear(connection.lost_bulk);
  if (connection.established()) connection_by_id[index_of(connection.local_id)] = no_index;
  connection_by_peer.erase(connection.peer);
  connections.erase_at(index);
  counters.connections.subtract();
}

void State::wake(const Connection& connection) {
  if (!connection.lost.empty() || !connection.signalling.empty()) prompt(connection.lead);
  if (!connection.sending.empty()) defer(connection.lead);
  if (!connection.has_bulk()) return;
  for (const std::uint32_t path : connection.paths()) {
    if (paths.at(path).up()) {
      defer(path);
    } else if (!std::exchange(paths.at(path).missed, true)) {
      timers.no_later_than(path, Instant{});
    }
  }
}

void State::split_run(Path& path, std::uint32_t chunk, std::uint64_t frames) {
  SentChunk& first = sent.at(chunk);
  if (frames > first.more) return;
  const auto rest = sent.emplace(first);
  rest.value.content.offset += frames * first.content.size;
  rest.value.frame += frames;
  rest.value.repeated = false;
  rest.value.more = static_cast<std::uint8_t>(first.more - frames);
  first.more = static_cast<std::uint8_t>(frames - 1);
  path.in_flight.insert_after(sent, chunk, index_of(rest.id));
}

void State::set_health(Path& path, Path::Health health) {
  Counter& down = rails[path.rail].counters.paths_down;
  if (path.health == Path::Health::down) down.subtract();
  if (health == Path::Health::down) down.add();
  path.health = health;
}

Activity& State::add_activity(std::uint32_t channel) {
  const auto entry = activities.emplace(channel, no_index, SendQueue(channels.at(channel).sent));
  channels.at(channel).activity = index_of(entry.id);
  return entry.value;
}

void State::remove_activity(Channel& channel) {
  turns::leave(*this, channel.activity);
  activities.at(channel.activity).queue.release(blocks);
  activities.erase_at(std::exchange(channel.activity, no_index));
}

void State::retire_idle_activities(Instant now) {
  const bool after_a_burst = activities.size() + sent.size() > burst_of_activities;
  activities.for_each([&](Slot, const Activity& activity) {
    Channel& channel = channels.at(activity.channel);
    if (is_idle(channel, activity)) remove_activity(channel);
  });
  retire_above = 2 * activities.size() + activities_kept;
  if (now < tidy_at) {
    if (after_a_burst) tidy_at = std::min(tidy_at, now + tidy_interval);
    return;
  }
  const std::size_t left = shrink(activities);
  shrink(shares);
  shrink(sent);
  share_by_connection_and_port.rehash(0);
  // A busy channel may hold the top slot for long, and a larger table takes longer to walk.
  tidy_at = left > burst_of_activities ? now + tidy_interval * static_cast<int>(1 + left / 32768) : never;
}

void State::signal(std::uint32_t index) {
  const Channel& channel = channels.at(index);
  if (channel.connection == no_index) return;
  activate(index);
  Connection& connection = connections.at(channel.connection);
  connection.signalling.push_back(activities, channel.activity);
  if (connection.established()) prompt(connection.lead);
}

void State::schedule(std::uint32_t index) {
  const Channel& channel = channels.at(index);
  if (channel.connection == no_index || !channel.open_at_both_ends()) return;
  turns::queue_records(*this, channel);
  prompt(connections.at(channel.connection).lead);
}

std::uint32_t State::add_channel(std::uint32_t port) {
  const auto entry = channels.emplace();
  entry.value.port = port;
  add_activity(index_of(entry.id));
  if (port != no_index) ports.at(port).channels.push_back(channels, index_of(entry.id));
  counters.channels.add();
  return index_of(entry.id);
}

void State::join(std::uint32_t index, std::uint32_t connection) {
  Channel& channel = channels.at(index);
  channel.connection = connection;
  connections.at(connection).channels.push_back(channels, index);
  ++connections.at(connection).channel_count;
  if (channel.phase == Channel::Phase::closing)
    connections.at(connection).unheard.push_back(activities, channel.activity);
  if (channel.accepted_here) accepted.insert(index);
  signal(index);
}

void State::leave_connection(std::uint32_t index) {
  Channel& channel = channels.at(index);
  if (channel.connection == no_index) return;
  activate(index);
  Connection& connection = connections.at(channel.connection);
  connection.channels.erase(channels, index);
  if (!connection.established())
    seekers_.erase(seeker(channel.connection, activities.at(channel.activity).site, index));
  connection.withheld.erase(activities, channel.activity);
  stop_waiting_to_be_heard(channel);
  connection.signalling.erase(activities, channel.activity);
  turns::leave(*this, channel.activity);
  --connection.channel_count;
  if (channel.accepted_here) {
    accepted.erase(index);
    connection.first_fresh_open = connection.opens_heard_of;
  }
  channel.connection = no_index;
}

void State::seek(std::uint32_t index) {
  seekers_.insert(seeker(channels.at(index).connection, activate(index).site, index));
}

std::uint32_t State::first_seeker(std::uint32_t connection, Site site) const {
  const auto found = seekers_.lower_bound(seeker(connection, site, 0));
  return found != seekers_.end() && *found < seeker(connection, site, no_index) ? std::get<4>(*found)
                                                                                : no_index;
}

void State::end_seeking(std::uint32_t connection) {
  seekers_.erase(seekers_.lower_bound(seeker(connection, {}, 0)),
                 seekers_.lower_bound(seeker(connection + 1, {}, 0)));
}

void State::list_as_closing(std::uint32_t index) {
  const Channel& channel = channels.at(index);
  if (!activate(index).in_closing.listed()) without_successor_.insert(ends_of(index));
  closing.push_back(activities, channel.activity);
}

void State::begin_closing(std::uint32_t index, Errc cause) {
  Channel& channel = channels.at(index);
  Activity& activity = activate(index);
  stop_transfers(activity);
  channel.phase = Channel::Phase::closing;
  channel.cause = cause;
  list_as_closing(index);
  if (!channel.open_at_both_ends())
    connections.at(channel.connection).unheard.push_back(activities, channel.activity);
  signal(index);
  if (channel.port == no_index) return;
  ports.at(channel.port).stalled.erase(activities, channel.activity);
  activity.held.reset();
  credit::waive(*this, index);
}

void State::stop_waiting_to_be_heard(const Channel& channel) {
  if (!activities.at(channel.activity).in_unheard.listed()) return;
  Connection& connection = connections.at(channel.connection);
  connection.unheard.erase(activities, channel.activity);
  if (!connection.unheard.empty()) return;
  while (!connection.withheld.empty())
    signal(activities.at(connection.withheld.pop_front(activities)).channel);
}

bool State::may_close(const Channel& channel) {
  if (!has_said_all(channel)) return false;
  Connection& connection = connections.at(channel.connection);
  if (!connection.unheard.empty()) connection.withheld.push_back(activities, channel.activity);
  return connection.unheard.empty();
}

bool State::wait_for_predecessor(std::uint32_t index) {
  const Channel& channel = channels.at(index);
  Activity& activity = activities.at(channel.activity);
  if (activity.in_closing.listed()) return false;
  if (activity.predecessor != no_index) return true;
  const auto found = without_successor_.lower_bound({channel.port, channel.peer, 0});
  if (found == without_successor_.end() || *found > Ends{channel.port, channel.peer, no_index}) return false;
  activity.predecessor = std::get<2>(*found);
  activate(activity.predecessor).successor = index;
  without_successor_.erase(found);
  return true;
}

void State::end_succession(std::uint32_t index) {
  const Activity& activity = activate(index);
  if (activity.predecessor != no_index) {
    activate(activity.predecessor).successor = no_index;
    without_successor_.insert(ends_of(activity.predecessor));
  }
  if (activity.successor != no_index) {
    activate(activity.successor).predecessor = no_index;
    signal(activity.successor);
  } else if (activity.in_closing.listed()) {
    without_successor_.erase(ends_of(index));
  }
}

void State::stop_transfers(Activity& activity) {
  while (!activity.sinks.empty()) remove_sink(activity.sinks.front());
  while (!activity.pushes.empty()) remove_push(activity.pushes.front());
}

void State::remove_channel(std::uint32_t index) {
  Channel& channel = channels.at(index);
  Activity& activity = activate(index);
  const std::uint32_t port = channel.port;
  stop_transfers(activity);
  leave_connection(index);
  end_succession(index);
  closing.erase(activities, channel.activity);
  if (port != no_index) {
    credit::withdraw(*this, index);
    ports.at(port).stalled.erase(activities, channel.activity);
    ports.at(port).channels.erase(channels, index);
    remove_port_if_spent(port);
  }
  remove_activity(channel);
  channels.erase_at(index);
  counters.channels.subtract();
}

void State::remove_sink(std::uint32_t index) {
  if (sinks.at(index).offloaded_on != no_index) offload->release_sink(index);
  activate(sinks.at(index).channel).sinks.erase(sinks, index);
  sinks.erase_at(index);
}

void State::remove_push(std::uint32_t index) {
  if (pushes.at(index).offloaded_on != no_index) offload->release_push(index);
  turns::withdraw_push(*this, index);
  activate(pushes.at(index).channel).pushes.erase(pushes, index);
  pushes.erase_at(index);
}

void State::remove_port_if_spent(std::uint32_t index) {
  const Port& port = ports.at(index);
  if (port.listener != nullptr || !port.channels.empty()) return;
  resumed.erase(ports, index);
  ports.erase_at(index);
}

}  // namespace sluice::dataplane
