#include "node/port_transfers.hpp"

namespace sluice::node {

using Direction = ipc::command::Transfer::Direction;

PortTransfers::PortTransfers(dataplane::Engine& engine, ipc::Outbox& events, MutableBytes staging,
                             Meter meter)
    : engine_(engine), events_(events), meter_(meter) {
  add_region(ipc::RegionId{}, staging);
}

void PortTransfers::add_region(ipc::RegionId region, MutableBytes bytes) { regions_[region] = {bytes}; }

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
  if (transfers_.contains(command.name)) return "used one name for two transfers";
  if (transfers_.size() == ipc::client_limit::transfers) return "started too many transfers";
  if (channel == ChannelId{}) {
    let_go(command.region);
    events_.post(ipc::event::Done{command.name, 0});
    return nullptr;
  }

  const Cookie cookie{raw(command.name)};
  Transfer transfer{.channel = channel, .region = command.region, .size = command.size};
  if (command.direction == Direction::sink) {
    transfer.sink = engine_.open_sink(channel, bytes, cookie);
  } else {
    transfer.push = engine_.push(channel, command.peer_sink, command.peer_offset, bytes, cookie);
  }
  transfers_.emplace(command.name, transfer);
  ++count_by_channel_[channel];
  return nullptr;
}

void PortTransfers::stop(ipc::TransferName name) {
  // Its Done may have crossed the command.
  if (const auto entry = transfers_.find(name); entry != transfers_.end()) {
    halt(entry->second);
    finish(entry, false);
  }
}

void PortTransfers::complete(ipc::TransferName name) {
  if (const auto entry = transfers_.find(name); entry != transfers_.end()) finish(entry, true);
}

MutableBytes PortTransfers::bytes_in(ipc::RegionId region) const {
  const auto found = regions_.find(region);
  return found == regions_.end() ? MutableBytes() : found->second.bytes;
}

SinkId PortTransfers::find_sink(ipc::TransferName name) const {
  const auto entry = transfers_.find(name);
  return entry == transfers_.end() ? SinkId{} : entry->second.sink;
}

void PortTransfers::halt(const Transfer& transfer) {
  if (transfer.sink != SinkId{}) {
    engine_.close_sink(transfer.sink);
  } else {
    engine_.cancel_push(transfer.push);
  }
}

void PortTransfers::finish(Transfers::iterator entry, bool whole) {
  events_.post(ipc::event::Done{entry->first, whole ? 1U : 0U});
  if (whole)
    entry->second.sink != SinkId{} ? meter_.received(entry->second.size) : meter_.sent(entry->second.size);
  let_go(entry->second.region);
  if (--count_by_channel_[entry->second.channel] == 0) count_by_channel_.erase(entry->second.channel);
  transfers_.erase(entry);
}

void PortTransfers::end_all(ChannelId channel, bool running) {
  if (!count_by_channel_.contains(channel)) return;
  for (auto next = transfers_.begin(); next != transfers_.end();) {
    const auto entry = next++;
    if (entry->second.channel != channel) continue;
    if (running) halt(entry->second);
    finish(entry, false);
  }
}

}  // namespace sluice::node
