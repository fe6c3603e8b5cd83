// A channel's committed records, kept until they are acknowledged. Writers see contiguous room for a
// record; the transmitter sees a byte stream that it may split anywhere.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/bytes.hpp"
#include "dataplane/frag/block_pool.hpp"
#include "dataplane/frag/range_set.hpp"

namespace sluice::dataplane {

class SendQueue {
 public:
  SendQueue() = default;
  // Empty, with everything before `offset` acknowledged.
  explicit SendQueue(std::uint64_t offset) : end_(offset) { acknowledged_.add(0, offset); }

  // Stream offsets of the first byte not yet acknowledged, and of the next to be committed.
  [[nodiscard]] std::uint64_t begin() const { return acknowledged_.floor(); }
  [[nodiscard]] std::uint64_t end() const { return end_; }
  [[nodiscard]] std::size_t size() const { return end() - begin(); }

  std::byte* reserve(BlockPool& pool, std::size_t size) {
    if (tail_ == nullptr || tail_->used + size > Block::capacity) extend(pool);
    return tail_->bytes.data() + tail_->used;
  }

  void commit(std::size_t size) {
    tail_->used += static_cast<std::uint32_t>(size);
    end_ += size;
  }

  // The range must lie between begin() and end().
  void read(std::uint64_t offset, MutableBytes into);

  // Returns how far begin() moved.
  std::size_t acknowledge(BlockPool& pool, std::uint64_t offset, std::size_t size);

  // Must be called before destruction.
  void release(BlockPool& pool);

 private:
  void extend(BlockPool& pool);
  void drop_head(BlockPool& pool);

  Block* head_ = nullptr;
  Block* tail_ = nullptr;
  Block* cursor_ = nullptr;  // where the last read ended
  std::uint64_t end_ = 0;
  RangeSet acknowledged_;
};

}  // namespace sluice::dataplane
