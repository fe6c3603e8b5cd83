#include "dataplane/wire/state.hpp"

#include "dataplane/wire/credit.hpp"
#include "dataplane/wire/turns.hpp"

namespace sluice::dataplane {
namespace {

bool is_idle(const Channel& channel, const Activity& activity) {
  const bool listed = activity.in_signalling.listed() || activity.in_sending.listed() ||
                      activity.in_starving.listed() || activity.in_stalled.listed() ||
                      activity.in_closing.listed();
  return !listed && channel.phase == Channel::Phase::live && channel.open_at_both_ends() &&
         activity.queue.size() == 0 && activity.held == nullptr && activity.sinks.empty() &&
         activity.pushes.empty() && activity.wanted_in <= channel.inbound.limit();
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

void State::retire_idle_activities() {
  activities.for_each([&](Slot, const Activity& activity) {
    Channel& channel = channels.at(activity.channel);
    if (is_idle(channel, activity)) remove_activity(channel);
  });
  retire_above = 2 * activities.size() + activities_kept;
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

void State::list_as_closing(std::uint32_t index) {
  const Channel& channel = channels.at(index);
  if (!activate(index).in_closing.listed() && channel.port != no_index) ++ports.at(channel.port).closing;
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
  closing.for_each(activities, [&](std::uint32_t at) {
    const Channel& other = channels.at(activities.at(at).channel);
    if (other.connection == channel.connection && has_said_all(other)) signal(activities.at(at).channel);
  });
}

bool State::wait_for_predecessor(std::uint32_t index) {
  const Channel& channel = channels.at(index);
  if (ports.at(channel.port).closing == 0 || activities.at(channel.activity).in_closing.listed())
    return false;
  for (std::uint32_t at = closing.front(); at != no_index; at = activities.at(at).in_closing.next) {
    ChannelId& successor = activities.at(at).successor;
    const Channel& earlier = channels.at(activities.at(at).channel);
    const bool taken = successor != channels.id_at(index) && channels.find(successor) != nullptr;
    if (earlier.port != channel.port || earlier.peer != channel.peer || taken) continue;
    successor = channels.id_at(index);
    return true;
  }
  return false;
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
  if (activity.in_closing.listed() && port != no_index) --ports.at(port).closing;
  closing.erase(activities, channel.activity);
  if (channels.find(activity.successor) != nullptr) signal(index_of(activity.successor));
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
