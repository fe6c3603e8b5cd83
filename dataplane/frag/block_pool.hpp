// The memory that holds records while they wait: to be acknowledged, or to be delivered.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/counter.hpp"

namespace sluice::dataplane {

struct Block {
  static constexpr std::uint32_t capacity = 32 << 10;

  Block* next;
  std::uint64_t offset;  // in the stream, of its first byte
  std::uint32_t used;
  alignas(64) std::array<std::byte, capacity> bytes;
};

// Recycles blocks, hottest first, so that a steady flow allocates nothing.
class BlockPool {
 public:
  explicit BlockPool(Counter& in_use) : in_use_(in_use) { spare_.reserve(max_spare); }

  Block* take(std::uint64_t offset) {
    if (spare_.empty()) spare_.push_back(std::make_unique_for_overwrite<Block>());
    Block* block = spare_.back().release();
    spare_.pop_back();
    block->next = nullptr;
    block->offset = offset;
    block->used = 0;
    in_use_.add();
    return block;
  }

  void give_back(Block* block) {
    std::unique_ptr<Block> owned(block);
    if (spare_.size() < max_spare) spare_.push_back(std::move(owned));
    in_use_.subtract();
  }

  void drop_spares() { spare_.clear(); }

 private:
  static constexpr std::size_t max_spare = 1024;

  std::vector<std::unique_ptr<Block>> spare_;
  Counter& in_use_;
};

}  // namespace sluice::dataplane
