// One client's sinks and pushes, and the memory that they may use. The polling thread owns it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>

#include "core/index_list.hpp"
#include "core/slot_table.hpp"
#include "dataplane/engine.hpp"
#include "ipc/daemon_protocol.hpp"
#include "ipc/outbox.hpp"
#include "node/usage.hpp"

namespace sluice::node {

struct PortImage;

// What a client did wrong, as a literal; null if nothing.
using Offence = const char*;

// Each transfer that starts ends in exactly one Done event, after which its memory is not touched.
class PortTransfers {
 public:
  PortTransfers(dataplane::Engine& engine, ipc::Outbox& events, MutableBytes staging, Meter meter);

  void add_region(ipc::RegionId region, MutableBytes bytes);
  [[nodiscard]] Offence remove_region(ipc::RegionId region);

  // Some shared bytes, whose region cannot be removed until `let_go`. Empty if there are no such bytes.
  [[nodiscard]] MutableBytes hold(ipc::RegionId region, std::uint64_t offset, std::uint64_t size);
  void let_go(ipc::RegionId region) { --regions_[region].users; }

  // `channel` is zero if it has ended, and the transfer then ends at once.
  [[nodiscard]] Offence start(const ipc::command::Transfer& command, ChannelId channel);
  void stop(ipc::TransferName name);
  void complete(ipc::TransferName name);

  // Stops a channel's transfers; or only forgets them, when the engine has voided them already.
  void stop_all(ChannelId channel) { end_all(channel, true); }
  void forget_all(ChannelId channel) { end_all(channel, false); }

  // Empty if there is no such region.
  [[nodiscard]] MutableBytes bytes_in(ipc::RegionId region) const;
  // Zero if the client has no such sink.
  [[nodiscard]] SinkId find_sink(ipc::TransferName name) const;

  [[nodiscard]] std::size_t count() const { return transfers_.size(); }

  // In port_image.cpp. The regions must have been added first.
  void save(PortImage& image) const;
  void restore(const PortImage& image);

 private:
  struct Region {
    MutableBytes bytes;
    std::uint32_t users = 0;
    std::shared_ptr<void> pinned;
  };

  // One of `sink` and `push` is set.
  struct Transfer {
    ipc::TransferName name{};
    ChannelId channel{};
    ipc::RegionId region{};
    SinkId sink{};
    PushId push{};
    std::uint64_t size = 0;
    ListLinks in_channel{};
  };
  enum class Slot : std::uint64_t {};

  void add(const Transfer& transfer);
  void halt(const Transfer& transfer);
  void finish(std::uint32_t index, bool whole);
  void end_all(ChannelId channel, bool running);

  dataplane::Engine& engine_;
  ipc::Outbox& events_;
  Meter meter_;
  absl::flat_hash_map<ipc::RegionId, Region> regions_;
  SlotTable<Slot, Transfer> transfers_;
  absl::flat_hash_map<ipc::TransferName, std::uint32_t> by_name_;
  absl::flat_hash_map<ChannelId, IndexList<&Transfer::in_channel>> by_channel_;
};

}  // namespace sluice::node
