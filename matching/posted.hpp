// Receives that wait for their message. A match costs one lookup for each shape in use, at any depth.
#pragma once

#include <cstdint>
#include <vector>

#include "matching/keyed_queues.hpp"

namespace sluice::matching {

struct Posting : KeyedEntry {
  std::uint64_t number;  // tells which of two that match came first
};

class PostedQueue {
 public:
  explicit PostedQueue(std::uint64_t first_number = 0) : next_number_(first_number) {}

  [[nodiscard]] bool empty() const { return size_ == 0; }

  void add(Posting& posting, const Wanted& wanted) {
    if (uses_[recent_].shape != wanted.shape()) recent_ = adopt(wanted.shape());
    ++uses_[recent_].postings;
    ++size_;
    posting.number = next_number_++;
    queues_.push(posting, wanted.key(recent_));
  }

  void erase(Posting& posting) {
    --uses_[posting.key.scope >> 40U].postings;
    --size_;
    queues_.erase(posting);
  }

  // The earliest that matches, or null.
  [[nodiscard]] Posting* find(std::uint32_t source, Lane lane, Tag tag) const {
    Posting* best = nullptr;
    for (std::size_t number = 0; number < uses_.size(); ++number) {
      if (uses_[number].postings == 0) continue;
      auto* found = static_cast<Posting*>(queues_.find(uses_[number].shape.key(number, source, lane, tag)));
      if (found == nullptr) continue;
      if (best == nullptr || static_cast<std::int64_t>(found->number - best->number) < 0) best = found;
    }
    return best;
  }

 private:
  struct Use {
    Shape shape;
    std::size_t postings = 0;
  };

  std::size_t adopt(const Shape& shape);

  KeyedQueues queues_;
  std::vector<Use> uses_{1};
  std::size_t recent_ = 0;
  std::size_t size_ = 0;
  std::uint64_t next_number_;
};

}  // namespace sluice::matching
