// What a client keeps for each channel through its daemon. Used under the endpoint's lock.
#pragma once

#include <cstdint>
#include <list>
#include <string>

#include "core/slot_table.hpp"
#include "ipc/daemon_protocol.hpp"

namespace sluice::client {

// How many of a Quota's units one channel holds.
struct Holdings {
  std::uint32_t sinks = 0;
  std::uint32_t pushes = 0;
};

// It lasts until the daemon releases it, which is after the last of its transfers.
struct DaemonChannel {
  ipc::ChannelName name{};
  std::size_t queued_bytes = 0;  // that the daemon has not reported freed
  std::uint32_t last_pass = 0;   // in which a record was sent
  bool closed = false;           // the listener has done with it
  bool draining = false;
  bool hungry = false;  // it is on the list of channels whose pushes wait

  std::string carrier;  // once the daemon has said
  Holdings staged;
  Holdings direct;
  std::list<PushId> waiting;  // some may have been cancelled
};

using DaemonChannels = SlotTable<ChannelId, DaemonChannel>;

}  // namespace sluice::client
