// The regions that a daemon serves for one client, whether that computes, sleeps or is stopped. The polling
// thread owns it.
#pragma once

#include "node/port_channels.hpp"
#include "rma/executor.hpp"

namespace sluice::node {

// Requests for any other key go on to the client.
class PortMemory final : private Carrier {
 public:
  PortMemory(dataplane::Engine& engine, PortChannels& channels, PortTransfers& transfers, Meter meter)
      : engine_(engine), channels_(channels), transfers_(transfers), meter_(meter) {}

  // The client's commands.
  [[nodiscard]] Offence expose(const ipc::command::Expose& command);
  [[nodiscard]] Offence withdraw(Key key);

  // As ChannelListener::deliver.
  std::size_t deliver(ChannelId channel, Bytes bytes);
  rma::Executor& executor() { return executor_; }

  // Whether a cookie, or the name that a peer gives a sink, is the daemon's own and not the client's.
  static bool owns(std::uint64_t name) { return (name & rma::executor_cookie) != 0; }
  static SinkId engine_id(SinkId name) { return SinkId{raw(name) & ~rma::executor_cookie}; }

  // In port_image.cpp. The channels and regions must have been restored first.
  void save(PortImage& image) const;
  void restore(const PortImage& image);

 private:
  std::byte* reserve(ChannelId channel, std::size_t size) override {
    return channels_.reserve_own(channel, size);
  }
  void commit(ChannelId channel, std::size_t size) override { channels_.commit_own(channel, size); }
  Sink open_sink(ChannelId channel, Buffer buffer, Cookie cookie) override;
  PushId push(ChannelId channel, SinkId sink, std::uint64_t offset, ConstBuffer bytes,
              Cookie cookie) override;
  void close_sink(SinkId sink) override { engine_.close_sink(engine_id(sink)); }
  void cancel_push(PushId push) override { engine_.cancel_push(push); }

  dataplane::Engine& engine_;
  PortChannels& channels_;
  PortTransfers& transfers_;
  Meter meter_;
  absl::flat_hash_map<Key, ipc::command::Expose> exposed_;
  rma::Regions regions_;
  rma::Executor executor_{regions_, *this};
};

}  // namespace sluice::node
