// What the device sinks and pushes of one route have in common. Used under the endpoint's lock.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "core/backlog.hpp"
#include "core/stager.hpp"
#include "gpu/fragments.hpp"
#include "gpu/gpu.hpp"
#include "gpu/record.hpp"

namespace sluice::gpu {

struct Passage {
  // On a network, small fragments fill the pipeline sooner. On one host, each costs several calls to the
  // driver for a very short copy, so there are fewer and larger ones.
  [[nodiscard]] std::size_t fragment_bytes() const { return reach == Reach::host ? 1 << 20 : 256 << 10; }

  // Whether one direction of a channel, which holds `held` fragments, may take another. The first is never
  // refused, so a stalled peer holds up nobody else.
  [[nodiscard]] bool has_room(std::size_t held) const {
    const std::size_t window = reach == Reach::host ? 8 : 32;
    return held == 0 || (held < window && !Fragment::scarce());
  }

  // It leaves at the next poll.
  template <class Record>
  void say(ChannelId channel, const Record& record) {
    store_record(unsent[channel].append(sizeof(RecordHeader) + sizeof record), record);
    busy = true;
  }

  Carrier& route;
  Stager::Listener& listener;
  Reach reach;
  bool& busy;  // set it to be polled
  absl::flat_hash_map<ChannelId, Backlog> unsent{};
};

}  // namespace sluice::gpu
