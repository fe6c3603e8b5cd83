#include "dataplane/rx/delivery.hpp"

#include "dataplane/wire/credit.hpp"

namespace sluice::dataplane {

bool Delivery::stream(std::uint32_t index, std::uint64_t offset, Bytes bytes) {
  Channel& channel = state_.channels.at(index);
  if (channel.phase == Channel::Phase::closing) return true;
  const std::uint64_t limit = channel.inbound.limit();
  if (offset > limit || bytes.size() > limit - offset) return false;
  if (offset + bytes.size() <= channel.delivered) return true;
  if (offset < channel.delivered) {
    bytes = bytes.subspan(channel.delivered - offset);
    offset = channel.delivered;
  }

  const Activity* const busy = state_.find_activity(channel);
  if ((busy == nullptr || busy->held == nullptr) && offset == channel.delivered) [[likely]] {
    const std::size_t taken = state_.listener(channel).deliver(state_.channels.id_at(index), bytes);
    credit::spent(state_, index, taken);
    if (taken == bytes.size()) return true;
    stall(index);
    bytes = bytes.subspan(taken);
    offset += taken;
  }

  Activity& activity = state_.activate(index);
  if (activity.held == nullptr)
    activity.held = std::make_unique<Reassembly>(state_.blocks, channel.delivered);
  if (!activity.held->store(offset, bytes)) return false;
  if (!activity.in_stalled.listed()) drain(index);
  return true;
}

void Delivery::stall(std::uint32_t index) {
  const Channel& channel = state_.channels.at(index);
  state_.activate(index);
  state_.ports.at(channel.port).stalled.push_back(state_.activities, channel.activity);
}

bool Delivery::drain(std::uint32_t index) {
  const Channel& channel = state_.channels.at(index);
  std::unique_ptr<Reassembly>& held = state_.activate(index).held;
  const ChannelId id = state_.channels.id_at(index);
  ChannelListener& listener = state_.listener(channel);
  while (held != nullptr && !held->front().empty()) {
    // A peer that gives back credit which it has spent must not get more delivered than was granted.
    const Bytes next = held->front();
    if (next.size() > channel.unspent_credit()) break;
    const std::size_t taken = listener.deliver(id, next);
    held->consume(taken);
    if (held->empty()) held.reset();
    credit::spent(state_, index, taken);
    if (taken != next.size()) {
      stall(index);
      return false;
    }
  }
  if (channel.phase == Channel::Phase::ended) {
    const Errc cause = channel.cause;
    state_.remove_channel(index);
    listener.closed(id, cause);
  }
  return true;
}

SinkId Delivery::find_sink(std::uint32_t connection, const chunk::Bulk& header, std::uint64_t size) const {
  const Channel* channel = state_.channels.find_at(header.channel_index);
  if (channel == nullptr || channel->connection != connection) return {};
  if (const Activity* busy = state_.find_activity(*channel); busy == nullptr || busy->sinks.empty())
    return {};
  // A sink that has filled or closed is gone, so a late frame finds nothing to write to.
  const SinkId id = state_.listener(*channel).resolve(header.sink);
  const Sink* sink = state_.sinks.find(id);
  if (sink == nullptr || sink->channel != header.channel_index) return {};
  const std::size_t room = sink->buffer.size();
  return header.offset > room || size > room - header.offset ? SinkId{} : id;
}

bool Delivery::placed(SinkId id, std::uint64_t offset, std::uint64_t size) {
  Sink& sink = state_.sinks[id];
  sink.placed.add(offset, offset + size);
  if (sink.placed.floor() != sink.buffer.size()) return false;
  const Cookie cookie = sink.cookie;
  ChannelListener& listener = state_.listener(state_.channels.at(sink.channel));
  state_.remove_sink(index_of(id));
  listener.filled(cookie);
  return true;
}

bool Delivery::bulk(std::uint32_t connection, const chunk::Bulk& header, Bytes bytes) {
  const SinkId id = find_sink(connection, header, bytes.size());
  if (id == SinkId{}) return true;
  const Sink& sink = state_.sinks[id];
  if (!sink.has_room_at(header.offset)) return false;
  copy_bytes(sink.buffer.data() + header.offset, bytes.data(), bytes.size());
  placed(id, header.offset, bytes.size());
  return true;
}

void Delivery::end(std::uint32_t index, Errc cause) {
  Channel& channel = state_.channels.at(index);
  if (channel.phase == Channel::Phase::closing) {
    if (!state_.has_said_all(channel) && cause != Errc::peer_closed) state_.drain_error = cause;
    state_.remove_channel(index);
    return;
  }
  state_.leave_connection(index);
  channel.phase = Channel::Phase::ended;
  channel.cause = cause;
  if (!state_.activate(index).in_stalled.listed()) drain(index);
}

std::size_t Delivery::resume() {
  std::size_t work = 0;
  for (auto ports = std::exchange(state_.resumed, {}); !ports.empty();) {
    Port& port = state_.ports.at(ports.pop_front(state_.ports));
    // A channel that stalls again goes to the back, so the next turn starts with another.
    while (!port.stalled.empty() &&
           drain(state_.activities.at(port.stalled.pop_front(state_.activities)).channel)) {
      ++work;
    }
  }
  return work;
}

}  // namespace sluice::dataplane
