// The daemon's events, turned into calls to the listener.
#include "client/daemon/route.hpp"

namespace sluice::client {
namespace {

namespace event = ipc::event;

// One poll reads no more, so that it returns even while the daemon keeps writing.
constexpr std::size_t events_per_poll = 256;

}  // namespace

std::size_t DaemonRoute::read_events() {
  std::size_t count = 0;
  for (; count < events_per_poll; ++count) {
    const ipc::RingEntry entry = link_.next_event();
    if (!entry) break;
    dispatch(entry);
    link_.finish_event(entry);
  }
  return count;
}

void DaemonRoute::dispatch(const ipc::RingEntry& entry) {
  using enum event::Kind;
  switch (static_cast<event::Kind>(entry.kind)) {
    case records:
      return deliver(entry.bytes);
    case accepted:
      return decode<event::Accepted>(entry.bytes);
    case routed:
      return decode<event::Routed>(entry.bytes);
    case freed:
      return decode<event::Freed>(entry.bytes);
    case ended:
      return decode<event::Ended>(entry.bytes);
    case released:
      return decode<event::Released>(entry.bytes);
    case done:
      return decode<event::Done>(entry.bytes);
    case answered:
      return decode<event::Answered>(entry.bytes);
  }
}

template <class Event>
void DaemonRoute::decode(Bytes bytes) {
  if (Event event{}; take(bytes, event)) handle(event);
}

// Zero, which finds nothing, for a name that is not in use.
ChannelId DaemonRoute::id_of(ipc::ChannelName name) const {
  if (!ipc::was_accepted(name)) return ChannelId{raw(name)};
  const auto entry = accepted_.find(name);
  return entry == accepted_.end() ? ChannelId{} : entry->second;
}

void DaemonRoute::deliver(Bytes bytes) {
  ipc::ChannelName name{};
  if (!take(bytes, name)) return;
  const ChannelId id = id_of(name);
  const DaemonChannel* const channel = channels_.find(id);
  if (channel != nullptr && !channel->closed) listener_.deliver(id, bytes);
}

void DaemonRoute::handle(const event::Accepted& event) {
  const auto [id, channel] = channels_.emplace();
  channel.name = event.channel;
  accepted_.emplace(event.channel, id);
  listener_.accepted(id, event.peer);
}

void DaemonRoute::handle(const event::Routed& event) {
  if (DaemonChannel* const channel = channels_.find(id_of(event.channel))) {
    channel->carrier.assign(event.carrier.begin(), std::find(event.carrier.begin(), event.carrier.end(), 0));
  }
}

void DaemonRoute::handle(const event::Freed& event) {
  if (DaemonChannel* const channel = channels_.find(id_of(event.channel))) {
    channel->queued_bytes -= event.bytes;
    queued_bytes_ -= event.bytes;
  }
}

void DaemonRoute::handle(const event::Ended& event) {
  const ChannelId id = id_of(event.channel);
  const DaemonChannel* const channel = channels_.find(id);
  if (channel == nullptr || channel->closed) return;
  const auto cause = static_cast<Errc>(event.cause);
  bulk_.abandon(id);
  listener_.closed(id, cause);
  retire(id, cause);
}

void DaemonRoute::handle(const event::Released& event) {
  const ChannelId id = id_of(event.channel);
  const DaemonChannel* const channel = channels_.find(id);
  if (channel == nullptr) return;
  if (channel->draining && event.loss != 0) drain_error_ = static_cast<Errc>(event.loss);
  forget(id);
}

void DaemonRoute::handle(const event::Answered& event) {
  const Cookie* const found = questions_.find(event.question);
  if (found == nullptr) return;
  const Cookie cookie = *found;
  questions_.erase(event.question);
  listener_.answered(cookie, static_cast<Errc>(event.error), event.locator);
}

}  // namespace sluice::client
