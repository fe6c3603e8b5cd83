// Everything that an engine knows, and the operations that keep its tables consistent.
#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <tuple>
#include <utility>
#include <vector>

#include "core/slot_table.hpp"
#include "core/timer_heap.hpp"
#include "dataplane/wire/accepted_channels.hpp"
#include "dataplane/wire/config.hpp"
#include "dataplane/wire/connection.hpp"
#include "dataplane/wire/control.hpp"
#include "dataplane/wire/counters.hpp"
#include "dataplane/wire/host_lag.hpp"
#include "dataplane/wire/offload.hpp"
#include "hw/driver.hpp"

namespace sluice::dataplane {

class FrameCipher;

struct Rail {
  hw::Driver* driver = nullptr;
  FrameCipher* cipher = nullptr;  // null without a key, and on the local rail
  RailIndex index = 0;
  // Paths that may have something to send: what has just come up and is likely small, and the rest.
  IndexList<&Path::in_prompt> prompt;
  IndexList<&Path::in_backlog> backlog;
  ServiceClock service;  // of the ports
  Instant backed_up_since = never;
  FrameCounters counters;

  [[nodiscard]] bool idle() const { return prompt.empty() && backlog.empty(); }
  [[nodiscard]] std::uint32_t tag_bytes() const { return cipher != nullptr ? tag_size : 0; }
};

// Things are named by their index in a table, unless they are passed by reference.
struct State {
  enum class Slot : std::uint64_t {};

  explicit State(const EngineConfig& settings);
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  State(State&&) = delete;
  State& operator=(State&&) = delete;
  ~State();

  // The index of the established connection with that id, or no_index.
  [[nodiscard]] std::uint32_t find_connection(ConnectionId id) const {
    if (index_of(id) >= connection_by_id.size()) return no_index;
    const std::uint32_t index = connection_by_id[index_of(id)];
    return index != no_index && connections.at(index).local_id == id ? index : no_index;
  }

  // The connection to `peer`, which is added if there is none; and whether it was.
  std::pair<std::uint32_t, bool> connection_to(Incarnation peer);
  // It must have no channels.
  void remove_connection(std::uint32_t index);

  void prompt(std::uint32_t path) { rails[paths.at(path).rail].prompt.push_back(paths, path); }
  void defer(std::uint32_t path) { rails[paths.at(path).rail].backlog.push_back(paths, path); }
  // Lists the paths that could send the connection's data.
  void wake(const Connection& connection);
  void set_health(Path& path, Path::Health health);

  // Leaves a chunk in flight with at most so many frames, and the rest of its run to a new one behind it.
  void split_run(Path& path, std::uint32_t chunk, std::uint64_t frames);

  void end_loan(const Path& path, const Content& loan, bool arrived) {
    rails[path.rail].driver->lender()->give_back(hw::LoanId{static_cast<std::uint32_t>(loan.owner)}, arrived);
  }

  // Null if the channel has none.
  [[nodiscard]] Activity* find_activity(const Channel& channel) const {
    return channel.activity == no_index ? nullptr : &activities.at(channel.activity);
  }
  // Makes one if need be. It lasts at least until the next `retire_activities`.
  Activity& activate(std::uint32_t channel) {
    const std::uint32_t index = channels.at(channel).activity;
    return index != no_index ? activities.at(index) : add_activity(channel);
  }
  // Idle channels give theirs up in batches, so that one in steady use pays nothing for it.
  void retire_activities(Instant now) {
    if (activities.size() > retire_above || now >= tidy_at) [[unlikely]] {
      retire_idle_activities(now);
    }
  }

  // The channel's Open, Credit or Close must be sent.
  void signal(std::uint32_t index);
  // The channel has records to send.
  void schedule(std::uint32_t index);

  std::uint32_t add_channel(std::uint32_t port);
  void join(std::uint32_t index, std::uint32_t connection);
  void leave_connection(std::uint32_t index);
  // The channel's connection is not yet established, and is being sought at the channel's site.
  void seek(std::uint32_t index);
  // A channel that seeks the connection there, or no_index.
  [[nodiscard]] std::uint32_t first_seeker(std::uint32_t connection, Site site) const;
  void end_seeking(std::uint32_t connection);
  void list_as_closing(std::uint32_t index);
  void begin_closing(std::uint32_t index, Errc cause);
  // The channel no longer holds up the Closes of its connection.
  void stop_waiting_to_be_heard(const Channel& channel);
  [[nodiscard]] bool has_said_all(const Channel& channel) const {
    return channel.phase == Channel::Phase::closing && activities.at(channel.activity).queue.size() == 0;
  }
  // Whether the channel's Close may be sent. If only other channels hold it up, it is signalled after them.
  bool may_close(const Channel& channel);
  // Whether the channel's Open must wait, and be signalled later, because an earlier channel between the same
  // endpoints is still closing. The peer could otherwise take it for one that crossed its own.
  bool wait_for_predecessor(std::uint32_t index);
  void remove_channel(std::uint32_t index);

  void remove_sink(std::uint32_t index);
  void remove_push(std::uint32_t index);
  void remove_port_if_spent(std::uint32_t index);

  [[nodiscard]] ChannelListener& listener(const Channel& channel) const {
    return *ports.at(channel.port).listener;
  }

  EngineConfig config;
  EngineCounters counters;
  BlockPool blocks{counters.blocks_in_use};
  std::vector<Rail> rails;  // the devices, then the loopback
  HostLag lag;
  Offload* offload = nullptr;  // null without RDMA

  SlotTable<PortId, Port> ports;
  SlotTable<Slot, Connection> connections;
  SlotTable<Slot, Path> paths;
  SlotTable<ChannelId, Channel> channels;
  SlotTable<Slot, Activity> activities;
  SlotTable<Slot, Share> shares;
  SlotTable<SinkId, Sink> sinks;
  SlotTable<PushId, Push> pushes;
  SlotTable<Slot, SentChunk> sent;

  std::vector<std::uint32_t> connection_by_id;
  absl::flat_hash_map<Incarnation, std::uint32_t> connection_by_peer;
  absl::flat_hash_map<EndpointId, std::uint32_t> port_by_endpoint;
  absl::flat_hash_map<std::pair<std::uint32_t, std::uint32_t>, std::uint32_t> share_by_connection_and_port;
  AcceptedChannels accepted{channels};

  IndexList<&Activity::in_closing> closing;
  IndexList<&Port::in_resumed> resumed;
  TimerHeap timers;  // by path
  std::vector<Question> questions;
  Errc drain_error = Errc::ok;
  ChannelId to_time{};  // has a record whose delivery is timed from the next flush
  std::size_t retire_above = activities_kept;
  Instant tidy_at = never;  // when to give back what a burst of activity took

 private:
  static constexpr std::size_t activities_kept = 128;

  // Each ends with a channel.
  using Seeker = std::tuple<std::uint32_t, Ipv4, std::uint16_t, EngineIndex, std::uint32_t>;
  using Ends = std::tuple<std::uint32_t, EndpointId, std::uint32_t>;

  static Seeker seeker(std::uint32_t connection, Site site, std::uint32_t channel) {
    return {connection, site.remote.ip, site.remote.port, site.engine, channel};
  }
  [[nodiscard]] Ends ends_of(std::uint32_t index) const {
    return {channels.at(index).port, channels.at(index).peer, index};
  }

  Activity& add_activity(std::uint32_t channel);
  void remove_activity(Channel& channel);
  void retire_idle_activities(Instant now);
  void end_succession(std::uint32_t index);
  void stop_transfers(Activity& activity);

  absl::btree_set<Seeker> seekers_;
  absl::btree_set<Ends> without_successor_;  // of the closing channels
};

}  // namespace sluice::dataplane
