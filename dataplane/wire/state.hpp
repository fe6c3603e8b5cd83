// Everything that an engine knows, and the operations that keep its tables consistent.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "core/slot_table.hpp"
#include "core/timer_heap.hpp"
#include "dataplane/wire/config.hpp"
#include "dataplane/wire/connection.hpp"
#include "dataplane/wire/control.hpp"
#include "dataplane/wire/counters.hpp"
#include "hw/driver.hpp"

namespace sluice::dataplane {

struct Rail {
  hw::Driver* driver = nullptr;
  RailIndex index = 0;
  IndexList<&Connection::in_rail> ready;  // connections that may have something to send
  FrameCounters counters;
};

struct State {
  enum class ConnectionSlot : std::uint64_t {};
  enum class SentSlot : std::uint64_t {};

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

  void wake(std::uint32_t index) {
    const Connection& connection = connections.at(index);
    if (connection.established()) rails[connection.path.rail].ready.push_back(connections, index);
  }

  void end_loan(const Path& path, const Content& loan, bool arrived) {
    rails[path.rail].driver->lender()->give_back(hw::LoanId{static_cast<std::uint32_t>(loan.owner)}, arrived);
  }

  // The channel's Open, Credit or Close must be sent.
  void signal(std::uint32_t index);
  // The channel has records to send.
  void schedule(std::uint32_t index);

  // The connection to `peer`, which is added if there is none; and whether it was.
  std::pair<std::uint32_t, bool> connection_to(Incarnation peer);
  // It must have no channels.
  void remove_connection(std::uint32_t index);

  std::uint32_t add_channel(std::uint32_t port);
  void join(std::uint32_t index, std::uint32_t connection);
  void leave_connection(std::uint32_t index);
  void begin_closing(std::uint32_t index, Errc cause);
  // Whether the channel's Open must wait, and be signalled later, because an earlier channel between the same
  // endpoints is still closing. The peer could otherwise take it for one that crossed its own.
  bool wait_for_predecessor(std::uint32_t index);
  void stop_transfers(Channel& channel);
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

  SlotTable<PortId, Port> ports;
  SlotTable<ConnectionSlot, Connection> connections;
  SlotTable<ChannelId, Channel> channels;
  SlotTable<SinkId, Sink> sinks;
  SlotTable<PushId, Push> pushes;
  SlotTable<SentSlot, SentChunk> sent;

  std::vector<std::uint32_t> connection_by_id;
  absl::flat_hash_map<Incarnation, std::uint32_t> connection_by_peer;
  absl::flat_hash_map<EndpointId, std::uint32_t> port_by_endpoint;
  absl::flat_hash_map<std::pair<std::uint32_t, ChannelId>, std::uint32_t>
      accepted;  // by connection and opener

  IndexList<&Channel::in_closing> closing;
  IndexList<&Port::in_resumed> resumed;
  TimerHeap timers;  // by connection
  std::vector<Question> questions;
  Errc drain_error = Errc::ok;
};

}  // namespace sluice::dataplane
