#include "client/daemon/bulk.hpp"

namespace sluice::client {

using ipc::client_segment::piece_size;

std::optional<std::uint32_t> Quota::take(std::uint32_t& held) {
  constexpr std::size_t free_per_held = 8;
  const std::size_t free = units_ - next_unused_ + returned_.size();
  if (free <= (held == 0 ? 0 : units_ / 4 + held * free_per_held)) return std::nullopt;
  ++held;
  if (returned_.empty()) return next_unused_++;
  const std::uint32_t unit = returned_.back();
  returned_.pop_back();
  return unit;
}

void Quota::give_back(std::uint32_t unit, std::uint32_t& held) {
  returned_.push_back(unit);
  --held;
}

Sink DaemonBulk::open_sink(ChannelId channel, MutableBytes buffer, Cookie cookie) {
  const std::optional<Place> shared = place_of(buffer);
  Transfer transfer{.channel = channel,
                    .direction = Direction::sink,
                    .direct = shared.has_value(),
                    .buffer = shared ? buffer : buffer.first(std::min(buffer.size(), piece_size)),
                    .cookie = cookie};
  const auto unit = quota_of(transfer).take(holding_of(transfer));
  if (!unit) return {};
  transfer.unit = *unit;
  const ipc::TransferName name = transfers_.emplace(transfer).id;
  const Place place = shared.value_or(piece_of(transfer));
  link_.post(ipc::command::Transfer{name, Direction::sink, channels_[channel].name, place.region,
                                    place.offset, transfer.buffer.size()});
  return {SinkId{raw(name)}, transfer.buffer.size()};
}

PushId DaemonBulk::push(ChannelId channel, SinkId sink, std::uint64_t offset, Bytes bytes, Cookie cookie) {
  const auto [id, push] = pushes_.emplace(channel, sink, offset, bytes, cookie);
  DaemonChannel& owner = channels_[channel];
  while (owner.waiting.empty() && advance(id, push)) {
    if (push.rest.empty()) return id;
  }
  owner.waiting.push_back(id);
  if (!std::exchange(owner.hungry, true)) hungry_.push_back(channel);
  return id;
}

// Hands the daemon the next part. False if the channel has its share already.
bool DaemonBulk::advance(PushId id, Push& push) {
  const std::optional<Place> shared = place_of(push.rest);
  Transfer transfer{
      .channel = push.channel, .direction = Direction::push, .direct = shared.has_value(), .push = id};
  const auto unit = quota_of(transfer).take(holding_of(transfer));
  if (!unit) return false;
  transfer.unit = *unit;
  const Place place = shared.value_or(piece_of(transfer));
  const std::size_t size = shared ? push.rest.size() : std::min(push.rest.size(), piece_size);
  if (!shared) copy_bytes(link_.staging() + place.offset, push.rest.data(), size);
  link_.post(ipc::command::Transfer{transfers_.emplace(transfer).id, Direction::push,
                                    channels_[push.channel].name, place.region, place.offset, size, push.sink,
                                    push.offset});
  push.rest = push.rest.subspan(size);
  push.offset += size;
  ++push.transfers;
  return true;
}

std::size_t DaemonBulk::feed(DaemonChannel& channel) {
  std::size_t work = 0;
  while (!channel.waiting.empty()) {
    Push* const push = pushes_.find(channel.waiting.front());
    if (push == nullptr || push->rest.empty()) {
      channel.waiting.pop_front();
    } else if (advance(channel.waiting.front(), *push)) {
      ++work;
    } else {
      break;
    }
  }
  return work;
}

std::size_t DaemonBulk::feed_hungry() {
  replenished_ = false;
  std::size_t work = 0;
  // A different channel goes first each time, so that none starves when units are scarce.
  std::rotate(hungry_.begin(), hungry_.begin() + 1, hungry_.end());
  std::erase_if(hungry_, [&](ChannelId id) {
    DaemonChannel* const channel = channels_.find(id);
    if (channel == nullptr) return true;
    work += feed(*channel);
    channel->hungry = !channel->waiting.empty();
    return !channel->hungry;
  });
  return work;
}

void DaemonBulk::close_sink(SinkId sink) {
  const ipc::TransferName name{raw(sink)};
  Transfer* const transfer = transfers_.find(name);
  if (transfer != nullptr && transfer->direction == Direction::sink && transfer->wanted)
    stop(name, *transfer);
}

void DaemonBulk::cancel_push(PushId push) {
  const Push* const found = pushes_.find(push);
  if (found == nullptr) return;
  if (found->transfers != 0) {
    transfers_.for_each([&](ipc::TransferName name, Transfer& transfer) {
      if (transfer.push == push) stop(name, transfer);
    });
  }
  pushes_.erase(push);
  replenished_ = true;  // it may have been first in line
}

// A staged transfer is only ever copied by this side, so only a direct one has to wait for the daemon.
void DaemonBulk::stop(ipc::TransferName name, Transfer& transfer) {
  transfer.wanted = false;
  link_.post(ipc::command::Stop{name});
  if (transfer.direct) link_.fence();
}

bool DaemonBulk::abandon(ChannelId channel) {
  DaemonChannel& owner = channels_[channel];
  const auto forget = [&](PushId push) {
    if (pushes_.find(push) != nullptr) pushes_.erase(push);
  };
  for (const PushId push : std::exchange(owner.waiting, {})) forget(push);
  const bool direct = owner.direct.sinks + owner.direct.pushes != 0;
  if (direct || owner.staged.sinks + owner.staged.pushes != 0) {
    transfers_.for_each([&](ipc::TransferName, Transfer& transfer) {
      if (transfer.channel != channel) return;
      transfer.wanted = false;
      forget(transfer.push);
    });
  }
  return direct;
}

bool DaemonBulk::any_direct() const {
  bool any = false;
  transfers_.for_each([&](ipc::TransferName, const Transfer& each) { any |= each.direct && each.wanted; });
  return any;
}

void DaemonBulk::done(const ipc::event::Done& event) {
  const Transfer* const found = transfers_.find(event.name);
  if (found == nullptr) return;
  const Transfer transfer = *found;
  transfers_.erase(event.name);
  quota_of(transfer).give_back(transfer.unit, holding_of(transfer));
  replenished_ = true;
  if (!transfer.wanted || event.whole == 0) return;

  if (transfer.direction == Direction::sink) {
    if (!transfer.direct) {
      copy_bytes(transfer.buffer.data(), link_.staging() + piece_of(transfer).offset, transfer.buffer.size());
    }
    listener_.filled(transfer.cookie);
  } else if (Push& push = pushes_[transfer.push]; --push.transfers == 0 && push.rest.empty()) {
    const Cookie cookie = push.cookie;
    pushes_.erase(transfer.push);
    listener_.pushed(cookie);
  }
}

Quota& DaemonBulk::quota_of(const Transfer& transfer) {
  if (transfer.direction == Direction::sink) return transfer.direct ? direct_sinks_ : staged_sinks_;
  return transfer.direct ? direct_pushes_ : staged_pushes_;
}

std::uint32_t& DaemonBulk::holding_of(const Transfer& transfer) {
  DaemonChannel& channel = channels_[transfer.channel];
  Holdings& holdings = transfer.direct ? channel.direct : channel.staged;
  return transfer.direction == Direction::sink ? holdings.sinks : holdings.pushes;
}

std::optional<DaemonBulk::Place> DaemonBulk::place_of(Bytes bytes) const {
  const std::optional<Backing> backing = allocations_.find(bytes);
  if (!backing || backing->share == 0) return std::nullopt;
  return Place{ipc::RegionId{backing->share}, backing->offset};
}

DaemonBulk::Place DaemonBulk::piece_of(const Transfer& transfer) {
  const std::size_t first = transfer.direction == Direction::sink ? 0 : ipc::client_segment::pieces;
  return {ipc::RegionId{}, (first + transfer.unit) * piece_size};
}

}  // namespace sluice::client
