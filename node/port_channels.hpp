// One client's channels: their names, what they have queued, and how they end. The polling thread owns it.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "node/port_transfers.hpp"
#include "node/sieve.hpp"

namespace sluice::node {

// A channel counts against the client until both the client and the engine have done with it. One that
// the client closes stays open in the engine until its records are acknowledged, so that the client
// learns whether they arrived.
class PortChannels {
 public:
  PortChannels(dataplane::Engine& engine, dataplane::PortId port, ipc::Outbox& events,
               PortTransfers& transfers, Meter meter)
      : engine_(engine), port_(port), events_(events), transfers_(transfers), meter_(meter) {}

  // The client's commands.
  [[nodiscard]] Offence open(const ipc::command::Open& command);
  [[nodiscard]] Offence close(const ipc::command::Close& command);
  [[nodiscard]] Offence send(ipc::ChannelName name, Bytes records);
  // The engine's id, which is zero after the channel's end. Nothing if the client may not use the name.
  [[nodiscard]] std::optional<ChannelId> find(ipc::ChannelName name);

  // The engine's id even if the channel has failed, or else zero.
  [[nodiscard]] ChannelId bound_id(ipc::ChannelName name) const;

  // The engine's news.
  void accepted(ChannelId id, EndpointId peer);
  // Null once what the channel brings is to be dropped.
  Sieve* sieve(ChannelId id);
  // Gives the client up to max_record_size bytes. False if it has no room for them.
  bool deliver(ChannelId id, Bytes bytes);
  void freed(ChannelId id, std::size_t bytes);
  void closed(ChannelId id, Errc cause);

  // Room for the daemon's own records, between the client's.
  std::byte* reserve_own(ChannelId id, std::size_t size);
  void commit_own(ChannelId id, std::size_t size);
  // The peer has broken the protocol. The client is told, and closes the channel.
  void fail(ChannelId id, Errc cause);

  // Closes the channels that have finished delivering, which a listener may not do. Returns how many.
  std::size_t close_finished() { return finished_.empty() ? 0 : close_each_finished(); }
  // Closes those that have not, before the port goes, so that peers get the client's own cause.
  void close_unfinished();

  // About how much of the daemon's memory the channels take, and how much of that is the engine's queues.
  [[nodiscard]] std::size_t footprint() const {
    return by_name_.size() * bytes_per_channel + queue_footprint_;
  }
  [[nodiscard]] std::size_t queue_footprint() const { return queue_footprint_; }
  [[nodiscard]] bool is_bound(ChannelId id) const { return by_id_.contains(id); }

  // In port_image.cpp.
  void save(PortImage& image) const;
  void restore(const PortImage& image);

 private:
  static constexpr std::size_t bytes_per_channel = 512;

  struct Channel {
    ipc::ChannelName name{};
    ChannelId id{};                  // zero once it has ended
    std::size_t unacknowledged = 0;  // bytes
    std::size_t unreported = 0;      // bytes that are freed, and that the client still counts
    Errc closing = Errc::ok;         // the cause, once this side has closed it
    Errc loss = Errc::ok;
    bool announced = true;  // the client knows of it
    bool routed = false;
    bool failed = false;
    std::size_t own_bytes = 0;  // unacknowledged, of the daemon's
    std::size_t queue_footprint = 0;
    Sieve sieve;
  };

  Channel* find_usable(ipc::ChannelName name);
  Channel& add(ipc::ChannelName name, ChannelId id);
  std::size_t& population(ipc::ChannelName name) { return ipc::was_accepted(name) ? accepted_ : opened_; }
  void fail(Channel& channel, Errc cause);
  void refuse(Channel& channel);
  void reweigh(Channel& channel);
  void note_route(Channel& channel);
  void unbind(Channel& channel);
  void release(Channel& channel);
  std::size_t close_each_finished();

  dataplane::Engine& engine_;
  dataplane::PortId port_;
  ipc::Outbox& events_;
  PortTransfers& transfers_;
  Meter meter_;

  absl::node_hash_map<ipc::ChannelName, Channel> by_name_;
  absl::flat_hash_map<ChannelId, Channel*> by_id_;
  std::vector<ChannelId> finished_;
  std::size_t opened_ = 0;
  std::size_t accepted_ = 0;
  std::size_t queued_bytes_ = 0;  // unacknowledged and unreported, over all channels
  std::size_t queue_footprint_ = 0;
  std::uint32_t next_serial_ = 0;
};

}  // namespace sluice::node
