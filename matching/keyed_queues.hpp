// A hash table of first-in, first-out queues, threaded through its entries.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "core/bytes.hpp"
#include "core/index_list.hpp"
#include "core/list.hpp"
#include "core/prefetch.hpp"
#include "sluice/types.hpp"

namespace sluice::matching {

struct MatchKey {
  std::uint64_t tag;
  std::uint64_t scope;

  friend bool operator==(const MatchKey&, const MatchKey&) = default;
};

// Which parts of a message a receive cares about.
struct Shape {
  static constexpr unsigned number_shift = 40;

  std::uint64_t mask = 0;
  bool any_source = false;

  // `number` tells this shape's keys from those of others in the same table.
  [[nodiscard]] MatchKey key(std::uint64_t number, std::uint32_t source, Lane lane, Tag tag) const {
    return {raw(tag) & mask,
            number << number_shift | std::uint64_t{raw(lane)} << 32U | (any_source ? no_index : source)};
  }

  friend bool operator==(const Shape&, const Shape&) = default;
};

// The hook joins entries of one key. Only the oldest of them is in a bucket, so that a long queue costs
// the other keys there nothing.
struct KeyedEntry : Hook {
  MatchKey key;
  KeyedEntry* next_queue;
  KeyedEntry** referrer;  // null unless it is the oldest
};

class KeyedQueues {
 public:
  // The oldest entry with that key, or null.
  [[nodiscard]] KeyedEntry* find(const MatchKey& key) const {
    const std::size_t bucket = bucket_of(key);
    // Where tags count up, the next search will start there, and in a deep queue it has gone cold.
    if (const KeyedEntry* const next = buckets_[(bucket + 1) & (buckets_.size() - 1)]) {
      prefetch_to_read({reinterpret_cast<const std::byte*>(next), 3 * cache_line});
    }
    return search(buckets_[bucket], key);
  }

  void push(KeyedEntry& entry, const MatchKey& key) {
    entry.key = key;
    KeyedEntry*& bucket = buckets_[bucket_of(key)];
    if (KeyedEntry* oldest = search(bucket, key)) {
      entry.referrer = nullptr;
      return entry.link_before(*oldest);
    }
    insert(entry, bucket);
    if (++queues_ > buckets_.size() / 2) grow();
  }

  void erase(KeyedEntry& entry) {
    if (entry.referrer != nullptr) {
      *entry.referrer = entry.next_queue;
      if (entry.next_queue != nullptr) entry.next_queue->referrer = entry.referrer;
      if (entry.alone()) {
        --queues_;
        return;
      }
      insert(*static_cast<KeyedEntry*>(entry.next()), *entry.referrer);
    }
    entry.unlink();
  }

 private:
  static KeyedEntry* search(KeyedEntry* entry, const MatchKey& key) {
    while (entry != nullptr && entry->key != key) entry = entry->next_queue;
    return entry;
  }

  static void insert(KeyedEntry& entry, KeyedEntry*& place) {
    entry.next_queue = place;
    entry.referrer = &place;
    if (place != nullptr) place->referrer = &entry.next_queue;
    place = &entry;
  }

  // Programs count their tags up, so neighbouring tags get neighbouring buckets and never collide. The
  // rest of the key says where that run starts, through both halves of a wide product so that all bits count.
  [[nodiscard]] std::size_t bucket_of(const MatchKey& key) const {
    const std::size_t mask = ~std::size_t{0} >> shift_;
    const auto product =
        __uint128_t{(key.tag | mask) ^ (key.scope * 0xd6e8feb86659fd93)} * 0x9e3779b97f4a7c15;
    const std::uint64_t folded =
        static_cast<std::uint64_t>(product >> 64U) ^ static_cast<std::uint64_t>(product);
    return ((folded * 0xd6e8feb86659fd93 >> shift_) + key.tag) & mask;
  }

  [[gnu::noinline]] void grow() {
    const auto old = std::exchange(buckets_, std::vector<KeyedEntry*>(buckets_.size() * 2));
    --shift_;
    for (KeyedEntry* entry : old) {
      while (entry != nullptr) {
        KeyedEntry& moved = *std::exchange(entry, entry->next_queue);
        insert(moved, buckets_[bucket_of(moved.key)]);
      }
    }
  }

  std::vector<KeyedEntry*> buckets_ = std::vector<KeyedEntry*>(64);
  unsigned shift_ = 64 - 6;
  std::size_t queues_ = 0;
};

// What a receive or a probe looks for. `source` is a peer's index, or no_index for any.
struct Wanted {
  std::uint32_t source;
  Filter filter;

  [[nodiscard]] Shape shape() const { return {filter.mask, source == no_index}; }
  [[nodiscard]] MatchKey key(std::uint64_t number) const {
    return shape().key(number, source, filter.lane, filter.tag);
  }
};

}  // namespace sluice::matching
