// Receives that wait for their message. A match costs one lookup for each shape in use, at any depth. One
// is indexed only when a message passes over it, so receives that match in order are never hashed.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "matching/keyed_queues.hpp"

namespace sluice::matching {

struct Posting : KeyedEntry {
  std::uint64_t mask;
  std::uint64_t number;  // once indexed, tells which of two that match came first
  bool indexed;
  bool bare = true;  // see Receive; here, it takes no room

  // A peer's index, or no_index for any.
  [[nodiscard]] std::uint32_t source() const { return static_cast<std::uint32_t>(key.scope); }
  [[nodiscard]] Shape shape() const { return {mask, source() == no_index}; }
};

class PostedQueue {
 public:
  explicit PostedQueue(std::uint64_t first_number = 0) : next_number_(first_number) {}

  [[nodiscard]] bool empty() const { return indexed_ == 0 && fresh_.empty(); }

  // Whether one that is indexed takes any source.
  [[nodiscard]] bool awaits_anyone() const {
    return std::any_of(uses_.begin(), uses_.end(),
                       [](const Use& use) { return use.postings != 0 && use.shape.any_source; });
  }

  void add(Posting& posting, const Wanted& wanted) {
    posting.mask = wanted.filter.mask;
    posting.key = wanted.key(0);
    posting.indexed = false;
    fresh_.push_back(posting);
  }

  void erase(Posting& posting) {
    if (!posting.indexed) return posting.unlink();
    --uses_[posting.key.scope >> Shape::number_shift].postings;
    --indexed_;
    queues_.erase(posting);
  }

  // The earliest that matches, or null. `passed(posting)` hears of each that this indexes.
  template <class Passed>
  [[nodiscard, gnu::always_inline]] Posting* find(std::uint32_t source, Lane lane, Tag tag, Passed passed) {
    return indexed_ == 0 && settles(source, lane, tag) ? fresh_.front() : search(source, lane, tag, passed);
  }

  template <class Passed>
  void index_all(Passed passed) {
    while (!fresh_.empty()) passed(index_oldest());
  }

 private:
  struct Use {
    Shape shape;
    std::size_t postings = 0;
  };

  // Whether the oldest that is not indexed matches, or there is none.
  [[nodiscard, gnu::always_inline]] bool settles(std::uint32_t source, Lane lane, Tag tag) const {
    const Posting* const oldest = fresh_.front();
    return oldest == nullptr || oldest->shape().key(0, source, lane, tag) == oldest->key;
  }

  template <class Passed>
  [[gnu::noinline]] Posting* search(std::uint32_t source, Lane lane, Tag tag, Passed passed) {
    if (Posting* const found = look_up(source, lane, tag)) return found;
    while (!settles(source, lane, tag)) passed(index_oldest());
    return fresh_.front();
  }

  [[nodiscard]] Posting* look_up(std::uint32_t source, Lane lane, Tag tag) const {
    Posting* best = nullptr;
    for (std::size_t number = 0; number < uses_.size(); ++number) {
      if (uses_[number].postings == 0) continue;
      auto* found = static_cast<Posting*>(queues_.find(uses_[number].shape.key(number, source, lane, tag)));
      if (found == nullptr) continue;
      if (best == nullptr || static_cast<std::int64_t>(found->number - best->number) < 0) best = found;
    }
    return best;
  }

  Posting& index_oldest();
  std::size_t adopt(const Shape& shape);

  List<Posting> fresh_;  // all later than any that is indexed
  KeyedQueues queues_;
  std::vector<Use> uses_{1};
  std::size_t recent_ = 0;
  std::size_t indexed_ = 0;
  std::uint64_t next_number_;
};

}  // namespace sluice::matching
