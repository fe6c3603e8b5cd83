// Finds a channel that was accepted here by its connection and its opener's id. Only indices are stored, and
// the key is read from the channel, which must keep it while it is in the set.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <utility>

#include "core/slot_table.hpp"
#include "dataplane/wire/channel.hpp"

namespace sluice::dataplane {

class AcceptedChannels {
 public:
  explicit AcceptedChannels(const SlotTable<ChannelId, Channel>& channels)
      : set_(0, ByKey{&channels}, ByKey{&channels}) {}

  [[nodiscard]] bool contains(std::uint32_t connection, ChannelId opener) const {
    return set_.contains(Key{connection, opener});
  }
  void insert(std::uint32_t channel) { set_.insert(channel); }
  void erase(std::uint32_t channel) { set_.erase(channel); }

 private:
  using Key = std::pair<std::uint32_t, ChannelId>;

  // The hash, and the test for equality.
  struct ByKey {
    using is_transparent = void;

    [[nodiscard]] static Key key(const Key& given) { return given; }
    [[nodiscard]] Key key(std::uint32_t index) const {
      return {channels->at(index).connection, channels->at(index).remote};
    }
    std::size_t operator()(const auto& entry) const { return absl::Hash<Key>()(key(entry)); }
    bool operator()(const auto& one, const auto& other) const { return key(one) == key(other); }

    const SlotTable<ChannelId, Channel>* channels;
  };

  absl::flat_hash_set<std::uint32_t, ByKey, ByKey> set_;
};

}  // namespace sluice::dataplane
