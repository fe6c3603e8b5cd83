#include "dataplane/wire/state.hpp"

#include "dataplane/wire/credit.hpp"

namespace sluice::dataplane {

State::State(const EngineConfig& settings)
    : config(settings),
      ports(config.first_generation),
      channels(config.first_generation),
      sinks(config.first_generation),
      pushes(config.first_generation) {}

State::~State() {
  channels.for_each([&](ChannelId, Channel& channel) { channel.queue.release(blocks); });
}

void State::signal(std::uint32_t index) {
  const std::uint32_t connection = channels.at(index).connection;
  if (connection == no_index) return;
  connections.at(connection).signalling.push_back(channels, index);
  wake(connection);
}

void State::schedule(std::uint32_t index) {
  const Channel& channel = channels.at(index);
  if (channel.connection == no_index || !channel.open_at_both_ends()) return;
  connections.at(channel.connection).sending.push_back(channels, index);
  wake(channel.connection);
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
  Connection& connection = connections.at(index);
  connection.path.in_flight.for_each(sent, [&](std::uint32_t at) {
    if (sent.at(at).content.kind == Content::Kind::loan)
      end_loan(connection.path, sent.at(at).content, false);
  });
  for (SentQueue* queue : {&connection.path.in_flight, &connection.lost}) {
    while (!queue->empty()) sent.erase_at(queue->pop_front(sent));
  }
  if (connection.established()) {
    rails[connection.path.rail].ready.erase(connections, index);
    connection_by_id[index_of(connection.local_id)] = no_index;
  }
  timers.cancel(index);
  connection_by_peer.erase(connection.peer);
  connections.erase_at(index);
  counters.connections.subtract();
}

std::uint32_t State::add_channel(std::uint32_t port) {
  const auto entry = channels.emplace();
  entry.value.port = port;
  if (port != no_index) ports.at(port).channels.push_back(channels, index_of(entry.id));
  counters.channels.add();
  return index_of(entry.id);
}

void State::join(std::uint32_t index, std::uint32_t connection) {
  Channel& channel = channels.at(index);
  channel.connection = connection;
  connections.at(connection).channels.push_back(channels, index);
  ++connections.at(connection).channel_count;
  if (channel.phase == Channel::Phase::closing) connections.at(connection).unheard.push_back(channels, index);
  if (channel.accepted_here) accepted[{connection, channel.remote}] = index;
  signal(index);
}

void State::leave_connection(std::uint32_t index) {
  Channel& channel = channels.at(index);
  if (channel.connection == no_index) return;
  Connection& connection = connections.at(channel.connection);
  connection.channels.erase(channels, index);
  connection.signalling.erase(channels, index);
  connection.sending.erase(channels, index);
  connection.unheard.erase(channels, index);
  channel.pushes.for_each(pushes, [&](std::uint32_t push) { connection.pushing.erase(pushes, push); });
  --connection.channel_count;
  if (channel.accepted_here) {
    accepted.erase({channel.connection, channel.remote});
    connection.first_fresh_open = connection.path.newest_seen;
  }
  channel.connection = no_index;
}

void State::begin_closing(std::uint32_t index, Errc cause) {
  Channel& channel = channels.at(index);
  stop_transfers(channel);
  channel.phase = Channel::Phase::closing;
  channel.cause = cause;
  closing.push_back(channels, index);
  if (!channel.open_at_both_ends()) connections.at(channel.connection).unheard.push_back(channels, index);
  signal(index);
  if (channel.port == no_index) return;
  ports.at(channel.port).stalled.erase(channels, index);
  channel.held.reset();
  credit::waive(*this, index);
}

bool State::wait_for_predecessor(std::uint32_t index) {
  const Channel& channel = channels.at(index);
  if (channel.in_closing.listed()) return false;
  for (std::uint32_t at = closing.front(); at != no_index; at = channels.at(at).in_closing.next) {
    Channel& earlier = channels.at(at);
    const bool taken =
        earlier.successor != channels.id_at(index) && channels.find(earlier.successor) != nullptr;
    if (earlier.port != channel.port || earlier.peer != channel.peer || taken) continue;
    earlier.successor = channels.id_at(index);
    return true;
  }
  return false;
}

void State::stop_transfers(Channel& channel) {
  while (!channel.sinks.empty()) remove_sink(channel.sinks.front());
  while (!channel.pushes.empty()) remove_push(channel.pushes.front());
}

void State::remove_channel(std::uint32_t index) {
  Channel& channel = channels.at(index);
  const std::uint32_t port = channel.port;
  stop_transfers(channel);
  leave_connection(index);
  closing.erase(channels, index);
  if (channels.find(channel.successor) != nullptr) signal(index_of(channel.successor));
  channel.queue.release(blocks);
  if (port != no_index) {
    credit::withdraw(*this, index);
    ports.at(port).stalled.erase(channels, index);
    ports.at(port).channels.erase(channels, index);
    remove_port_if_spent(port);
  }
  channels.erase_at(index);
  counters.channels.subtract();
}

void State::remove_sink(std::uint32_t index) {
  channels.at(sinks.at(index).channel).sinks.erase(sinks, index);
  sinks.erase_at(index);
}

void State::remove_push(std::uint32_t index) {
  Channel& channel = channels.at(pushes.at(index).channel);
  channel.pushes.erase(pushes, index);
  if (channel.connection != no_index) connections.at(channel.connection).pushing.erase(pushes, index);
  pushes.erase_at(index);
}

void State::remove_port_if_spent(std::uint32_t index) {
  const Port& port = ports.at(index);
  if (port.listener != nullptr || !port.channels.empty()) return;
  resumed.erase(ports, index);
  ports.erase_at(index);
}

}  // namespace sluice::dataplane
