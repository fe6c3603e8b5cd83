// Sinks and pushes through a daemon. It reaches allocated memory directly; other memory is staged
// through shared pieces, several in flight at once. Used under the endpoint's lock.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "client/daemon/channels.hpp"
#include "client/daemon/link.hpp"
#include "ipc/allocations.hpp"

namespace sluice::client {

// Numbered units that channels share. The fewer are free, the fewer one channel may hold, and the last
// quarter goes only to channels that have none, so stalled peers leave room for the rest.
class Quota {
 public:
  explicit Quota(std::size_t units) : units_(units) {}

  // `held` is the channel's count. The unit that was last given back comes first, while it is in cache.
  std::optional<std::uint32_t> take(std::uint32_t& held);
  void give_back(std::uint32_t unit, std::uint32_t& held);

 private:
  std::size_t units_;
  std::uint32_t next_unused_ = 0;
  std::vector<std::uint32_t> returned_;
};

class DaemonBulk {
 public:
  DaemonBulk(DaemonLink& link, DaemonChannels& channels, const ipc::Allocations& allocations,
             ChannelListener& listener)
      : link_(link), channels_(channels), allocations_(allocations), listener_(listener) {}

  // As in Route.
  Sink open_sink(ChannelId channel, MutableBytes buffer, Cookie cookie);
  PushId push(ChannelId channel, SinkId sink, std::uint64_t offset, Bytes bytes, Cookie cookie);
  void close_sink(SinkId sink);
  void cancel_push(PushId push);

  // Lets go of a channel's buffers, which the caller has the daemon do too. True if the daemon was
  // reaching any of them directly.
  bool abandon(ChannelId channel);
  [[nodiscard]] bool any_direct() const;

  void done(const ipc::event::Done& event);

  // Starts what was waiting for a piece. Returns the work done.
  std::size_t feed() { return hungry_.empty() || !replenished_ ? 0 : feed_hungry(); }

 private:
  using Direction = ipc::command::Transfer::Direction;

  struct Place {
    ipc::RegionId region{};
    std::uint64_t offset = 0;
  };

  // One command to the daemon. It keeps its unit until the answer, wanted or not.
  struct Transfer {
    ChannelId channel{};
    Direction direction{};
    bool direct = false;
    bool wanted = true;
    std::uint32_t unit = 0;
    MutableBytes buffer;  // of a sink
    Cookie cookie{};      // of a sink
    PushId push{};
  };

  struct Push {
    ChannelId channel{};
    SinkId sink{};
    std::uint64_t offset = 0;  // in the sink, of `rest`
    Bytes rest;                // not yet handed to the daemon
    Cookie cookie{};
    std::uint32_t transfers = 0;
  };

  Quota& quota_of(const Transfer& transfer);
  std::uint32_t& holding_of(const Transfer& transfer);
  // Nothing unless the daemon reaches all of `bytes` in place.
  [[nodiscard]] std::optional<Place> place_of(Bytes bytes) const;
  static Place piece_of(const Transfer& transfer);

  std::size_t feed(DaemonChannel& channel);
  bool advance(PushId id, Push& push);
  std::size_t feed_hungry();
  void stop(ipc::TransferName name, Transfer& transfer);

  DaemonLink& link_;
  DaemonChannels& channels_;
  const ipc::Allocations& allocations_;
  ChannelListener& listener_;

  SlotTable<ipc::TransferName, Transfer> transfers_;
  SlotTable<PushId, Push> pushes_;
  std::vector<ChannelId> hungry_;
  bool replenished_ = false;

  // Sinks and pushes draw apart, or two endpoints could each fill up with sinks and never push.
  static constexpr std::size_t direct_units = ipc::client_limit::transfers / 2 - ipc::client_segment::pieces;
  Quota staged_sinks_{ipc::client_segment::pieces};
  Quota staged_pushes_{ipc::client_segment::pieces};
  Quota direct_sinks_{direct_units};
  Quota direct_pushes_{direct_units};
};

}  // namespace sluice::client
