#include "node/port_transfers.hpp"

namespace sluice::node {

using Direction = ipc::command::Transfer::Direction;

PortTransfers::PortTransfers(dataplane::Engine& engine, ipc::Outbox& events, MutableBytes staging,
                             Meter meter)
    : engine_(engine), events_(events), meter_(meter) {
  regions_[ipc::RegionId{}] = {staging};
}

void PortTransfers::add_region(ipc::RegionId region, MutableBytes bytes) {
  regions_[region] = {.bytes = bytes, .pinned = engine_.keep_pinned(bytes)};
}

Offence PortTransfers::remove_region(ipc::RegionId region) {
  const auto entry = regions_.find(region);
  if (entry == regions_.end() || region == ipc::RegionId{}) return "released memory that it had not shared";
  if (entry->second.users != 0) return "released memory that was in use";
  regions_.erase(entry);
  return nullptr;
}

MutableBytes PortTransfers::hold(ipc::RegionId region, std::uint64_t offset, std::uint64_t size) {
  const MutableBytes bytes = bytes_in(region);
  if (size == 0 || offset > bytes.size() || size > bytes.size() - offset) return {};
  ++regions_[region].users;
  return bytes.subspan(offset, size);
}

Offence PortTransfers::start(const ipc::command::Transfer& command, ChannelId channel) {
  const MutableBytes bytes = hold(command.region, command.offset, command.size);
  if (bytes.empty()) return "named bytes outside its memory";
  if (command.direction > Direction::push || command.peer_offset + command.size < command.size) {
    return "sent a malformed transfer";
  }
  if (by_name_.contains(command.name)) return "used one name for two transfers";
  if (transfers_.size() == ipc::client_limit::transfers) return "started too many transfers";
  if (channel == ChannelId{}) {
    let_go(command.region);
    events_.post(ipc::event::Done{command.name, 0});
    return nullptr;
  }

  const Cookie cookie{raw(command.name)};
  Transfer transfer{.name = command.name, .channel = channel, .region = command.region, .size = command.size};
  if (command.direction == Direction::sink) {
    transfer.sink = engine_.open_sink(channel, bytes, cookie);
  } else {
    transfer.push = engine_.push(channel, command.peer_sink, command.peer_offset, bytes, cookie);
  }
  add(transfer);
  return nullptr;
}

void PortTransfers::add(const Transfer& transfer) {
  const std::uint32_t index = index_of(transfers_.emplace(transfer).id);
  by_name_.emplace(transfer.name, index);
  by_channel_[transfer.channel].push_back(transfers_, index);
}

void PortTransfers::stop(ipc::TransferName name) {
  // Its Done may have crossed the command.
  if (const auto entry = by_name_.find(name); entry != by_name_.end()) {
    halt(transfers_.at(entry->second));
    finish(entry->second, false);
  }
}

void PortTransfers::complete(ipc::TransferName name) {
  if (const auto entry = by_name_.find(name); entry != by_name_.end()) finish(entry->second, true);
}

MutableBytes PortTransfers::bytes_in(ipc::RegionId region) const {
  const auto found = regions_.find(region);
  return found == regions_.end() ? MutableBytes() : found->second.bytes;
}

SinkId PortTransfers::find_sink(ipc::TransferName name) const {
  const auto entry = by_name_.find(name);
  return entry == by_name_.end() ? SinkId{} : transfers_.at(entry->second).sink;
}

void PortTransfers::halt(const Transfer& transfer) {
  if (transfer.sink != SinkId{}) {
    engine_.close_sink(transfer.sink);
  } else {
    engine_.cancel_push(transfer.push);
  }
}

void PortTransfers::finish(std::uint32_t index, bool whole) {
  const Transfer& transfer = transfers_.at(index);
  events_.post(ipc::event::Done{transfer.name, whole ? 1U : 0U});
  if (whole) transfer.sink != SinkId{} ? meter_.received(transfer.size) : meter_.sent(transfer.size);
  let_go(transfer.region);
  const auto others = by_channel_.find(transfer.channel);
  others->second.erase(transfers_, index);
  if (others->second.empty()) by_channel_.erase(others);
  by_name_.erase(transfer.name);
  transfers_.erase_at(index);
}

void PortTransfers::end_all(ChannelId channel, bool running) {
  for (auto left = by_channel_.find(channel); left != by_channel_.end(); left = by_channel_.find(channel)) {
    const std::uint32_t index = left->second.front();
    if (running) halt(transfers_.at(index));
    finish(index, false);
  }
}

}  // namespace sluice::node
