#include "node/port_channels.hpp"

#include "core/error.hpp"
#include "dataplane/frag/block_pool.hpp"

namespace sluice::node {
namespace {

// What is left of a channel's queue, for the answers to one-sided requests.
constexpr std::size_t own_bytes_limit = dataplane::send_queue_bytes - ipc::client_limit::channel_bytes;
static_assert(ipc::client_limit::channel_bytes + 2 * max_record_size <= dataplane::send_queue_bytes);

// Freed bytes are reported in lumps, so that a stream of small messages causes hardly any events.
constexpr std::size_t report_bytes = ipc::client_limit::channel_bytes / 8;

constexpr Offence not_its_channel = "named a channel that is not its own";

}  // namespace

Offence PortChannels::open(const ipc::command::Open& command) {
  if (ipc::was_accepted(command.channel) || by_name_.contains(command.channel)) {
    return "opened a channel under a name that was not free";
  }
  if (opened_ == ipc::client_limit::channels) return "opened too many channels";
  if (meter_.refuses()) {
    refuse(add(command.channel, ChannelId{}));
  } else {
    add(command.channel, engine_.open(port_, command.peer));
  }
  return nullptr;
}

Offence PortChannels::close(const ipc::command::Close& command) {
  Channel* const channel = find_usable(command.channel);
  if (channel == nullptr) return not_its_channel;
  // Records that were refused must not pass for an orderly end.
  channel->closing = channel->loss != Errc::ok ? channel->loss : untrusted_cause(command.cause);
  if (channel->id == ChannelId{}) {
    release(*channel);
    return nullptr;
  }
  transfers_.stop_all(channel->id);
  engine_.foresee_close(channel->id);
  if (channel->unacknowledged == 0) finished_.push_back(channel->id);
  return nullptr;
}

Offence PortChannels::send(ipc::ChannelName name, Bytes records) {
  Channel* const channel = find_usable(name);
  if (channel == nullptr) return not_its_channel;
  if (channel->id != ChannelId{} && (channel->loss != Errc::ok || meter_.refuses())) [[unlikely]] {
    refuse(*channel);
    return nullptr;
  }
  channel->unacknowledged += records.size();
  if (channel->id == ChannelId{} || records.empty()) return nullptr;
  queued_bytes_ += records.size();
  std::byte* const room = queued_bytes_ <= ipc::client_limit::queued_bytes
                              ? engine_.reserve(channel->id, records.size())
                              : nullptr;
  if (room == nullptr) return "queued more than it may";
  copy_bytes(room, records.data(), records.size());
  engine_.commit(channel->id, records.size());
  meter_.sent(records.size());
  reweigh(*channel);
  return nullptr;
}

std::optional<ChannelId> PortChannels::find(ipc::ChannelName name) {
  const Channel* const channel = find_usable(name);
  return channel == nullptr ? std::nullopt : std::optional(channel->failed ? ChannelId{} : channel->id);
}

ChannelId PortChannels::bound_id(ipc::ChannelName name) const {
  const auto entry = by_name_.find(name);
  return entry == by_name_.end() ? ChannelId{} : entry->second.id;
}

void PortChannels::accepted(ChannelId id, EndpointId peer) {
  while (by_name_.contains(ipc::accepted_name(next_serial_))) ++next_serial_;
  Channel& channel = add(ipc::accepted_name(next_serial_++), id);
  if (accepted_ <= ipc::client_limit::channels) {
    events_.post(ipc::event::Accepted{channel.name, peer});
    note_route(channel);
  } else {
    channel.announced = false;
    channel.closing = Errc::limit_exceeded;
    finished_.push_back(id);
  }
}

Sieve* PortChannels::sieve(ChannelId id) {
  Channel& channel = *by_id_.at(id);
  return channel.closing == Errc::ok && !channel.failed ? &channel.sieve : nullptr;
}

bool PortChannels::deliver(ChannelId id, Bytes bytes) {
  Channel& channel = *by_id_.at(id);
  if (channel.failed) return true;
  note_route(channel);
  std::byte* const room = events_.reserve(sizeof channel.name + bytes.size());
  if (room == nullptr) return false;
  copy_bytes(store(room, channel.name), bytes.data(), bytes.size());
  events_.commit(sizeof channel.name + bytes.size(), ipc::event::Kind::records);
  return true;
}

std::byte* PortChannels::reserve_own(ChannelId id, std::size_t size) {
  return by_id_.at(id)->own_bytes + size <= own_bytes_limit ? engine_.reserve(id, size) : nullptr;
}

void PortChannels::commit_own(ChannelId id, std::size_t size) {
  Channel& channel = *by_id_.at(id);
  channel.own_bytes += size;
  meter_.sent(size);
  reweigh(channel);
  engine_.commit(id, size);
}

void PortChannels::fail(ChannelId id, Errc cause) { fail(*by_id_.at(id), cause); }

void PortChannels::fail(Channel& channel, Errc cause) {
  if (std::exchange(channel.failed, true)) return;
  transfers_.stop_all(channel.id);
  events_.post(ipc::event::Ended{channel.name, raw(cause)});
}

// What it has queued still leaves, and nothing after that.
void PortChannels::refuse(Channel& channel) {
  channel.loss = Errc::limit_exceeded;
  fail(channel, channel.loss);
}

// Even one byte keeps a whole block.
void PortChannels::reweigh(Channel& channel) {
  const std::size_t queued = channel.id == ChannelId{} ? 0 : channel.unacknowledged + channel.own_bytes;
  queue_footprint_ -= channel.queue_footprint;
  channel.queue_footprint = queued == 0 ? 0 : queued + dataplane::Block::capacity;
  queue_footprint_ += channel.queue_footprint;
}

void PortChannels::freed(ChannelId id, std::size_t bytes) {
  Channel& channel = *by_id_.at(id);
  if (channel.own_bytes != 0) {
    // In proportion, so that neither starves. The client's count reaches zero only once both have.
    const std::size_t clients = bytes * channel.unacknowledged / (channel.unacknowledged + channel.own_bytes);
    channel.own_bytes -= bytes - clients;
    bytes = clients;
    if (bytes == 0) return reweigh(channel);
  }
  channel.unacknowledged -= bytes;
  channel.unreported += bytes;
  reweigh(channel);
  if (channel.closing != Errc::ok) {
    if (channel.unacknowledged == 0) finished_.push_back(id);
    return;
  }
  note_route(channel);
  // The remainders of many channels must not add up to the client's whole allowance.
  if (channel.unreported >= report_bytes || queued_bytes_ > ipc::client_limit::queued_bytes / 2) {
    events_.post(ipc::event::Freed{channel.name, channel.unreported});
    queued_bytes_ -= std::exchange(channel.unreported, 0);
  }
}

void PortChannels::closed(ChannelId id, Errc cause) {
  Channel& channel = *by_id_.at(id);
  if (cause != Errc::peer_closed) channel.loss = cause;
  unbind(channel);
  if (channel.closing != Errc::ok) {
    release(channel);
  } else {
    if (!channel.failed) events_.post(ipc::event::Ended{channel.name, raw(cause)});
    transfers_.forget_all(id);
  }
}

std::size_t PortChannels::close_each_finished() {
  for (const ChannelId id : finished_) {
    const auto entry = by_id_.find(id);
    if (entry == by_id_.end()) continue;
    Channel& channel = *entry->second;
    engine_.close(id, channel.closing);
    unbind(channel);
    release(channel);
  }
  const std::size_t count = finished_.size();
  finished_.clear();
  return count;
}

void PortChannels::close_unfinished() {
  for (const auto& [id, channel] : by_id_) {
    const Errc cause = channel->closing != Errc::ok ? channel->closing : channel->loss;
    if (cause != Errc::ok) engine_.close(id, cause);
  }
}

PortChannels::Channel* PortChannels::find_usable(ipc::ChannelName name) {
  const auto entry = by_name_.find(name);
  return entry == by_name_.end() || entry->second.closing != Errc::ok ? nullptr : &entry->second;
}

PortChannels::Channel& PortChannels::add(ipc::ChannelName name, ChannelId id) {
  Channel& channel = by_name_[name] = {name, id};
  if (id != ChannelId{}) by_id_.emplace(id, &channel);
  ++population(name);
  meter_.channels().set(by_name_.size());
  return channel;
}

// The engine knows the rail once anything has crossed it.
void PortChannels::note_route(Channel& channel) {
  if (std::exchange(channel.routed, true)) return;
  ipc::event::Routed event{channel.name, {}};
  engine_.carrier(channel.id).copy(event.carrier.data(), event.carrier.size() - 1);
  events_.post(event);
}

void PortChannels::unbind(Channel& channel) {
  by_id_.erase(std::exchange(channel.id, ChannelId{}));
  queued_bytes_ -= channel.unacknowledged + channel.unreported;
  reweigh(channel);
}

void PortChannels::release(Channel& channel) {
  const ipc::ChannelName name = channel.name;
  if (channel.announced) {
    events_.post(
        ipc::event::Released{name, channel.unacknowledged == 0 && !channel.failed ? 0U : raw(channel.loss)});
  }
  --population(name);
  by_name_.erase(name);
  meter_.channels().set(by_name_.size());
}

}  // namespace sluice::node
