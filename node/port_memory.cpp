#include "node/port_memory.hpp"

namespace sluice::node {

Offence PortMemory::expose(const ipc::command::Expose& command) {
  if (exposed_.contains(command.key)) return "gave two regions one key";
  if (exposed_.size() == ipc::client_limit::exposures) return "exposed too many regions";
  const MutableBytes bytes = transfers_.hold(command.region, command.offset, command.size);
  if (bytes.empty()) return "exposed bytes outside its memory";
  exposed_[command.key] = command;
  regions_[command.key] = {bytes.data(), bytes.size(), command.base, command.rights};
  return nullptr;
}

Offence PortMemory::withdraw(Key key) {
  const auto entry = exposed_.extract(key);
  if (entry.empty()) return "withdrew a region that it had not exposed";
  executor_.withdraw(key);
  regions_.erase(key);
  transfers_.let_go(entry.mapped().region);
  return nullptr;
}

std::size_t PortMemory::deliver(ChannelId channel, Bytes bytes) {
  Sieve* const sieve = channels_.sieve(channel);
  if (sieve == nullptr) return bytes.size();
  const std::size_t taken = sieve->sift(
      bytes, [&](RecordHeader header, Bytes body) { return executor_.concerns(channel, header, body); },
      [&](RecordHeader header, Bytes body) {
        const Errc error = executor_.serve(channel, header, body);
        if (error == Errc::ok) return;
        sieve->give_up();
        channels_.fail(channel, error);
      },
      [&](Bytes run) { return channels_.deliver(channel, run); });
  executor_.acknowledge();
  if (channels_.sieve(channel) == nullptr) executor_.forget(channel);
  return taken;
}

Sink PortMemory::open_sink(ChannelId channel, Buffer buffer, Cookie cookie) {
  meter_.received(buffer.size());
  const SinkId sink = engine_.open_sink(channel, {buffer.data(), buffer.size()}, cookie);
  return {SinkId{raw(sink) | rma::executor_cookie}, buffer.size()};
}

PushId PortMemory::push(ChannelId channel, SinkId sink, std::uint64_t offset, ConstBuffer bytes,
                        Cookie cookie) {
  meter_.sent(bytes.size());
  return engine_.push(channel, sink, offset, {bytes.data(), bytes.size()}, cookie);
}

}  // namespace sluice::node
