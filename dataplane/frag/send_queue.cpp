#include "dataplane/frag/send_queue.hpp"

namespace sluice::dataplane {

void SendQueue::extend(BlockPool& pool) {
  Block* block = pool.take(end_);
  (tail_ == nullptr ? head_ : tail_->next) = block;
  tail_ = block;
}

void SendQueue::read(std::uint64_t offset, MutableBytes into) {
  if (cursor_ == nullptr || cursor_->offset > offset) cursor_ = head_;
  while (!into.empty()) {
    while (offset >= cursor_->offset + cursor_->used) cursor_ = cursor_->next;
    const std::size_t skip = offset - cursor_->offset;
    const std::size_t step = std::min(into.size(), cursor_->used - skip);
    std::memcpy(into.data(), cursor_->bytes.data() + skip, step);
    into = into.subspan(step);
    offset += step;
  }
}

std::size_t SendQueue::acknowledge(BlockPool& pool, std::uint64_t offset, std::size_t size) {
  const std::uint64_t before = begin();
  acknowledged_.add(offset, offset + size);
  while (head_ != nullptr && head_->offset + head_->used <= begin()) drop_head(pool);
  return begin() - before;
}

void SendQueue::release(BlockPool& pool) {
  while (head_ != nullptr) drop_head(pool);
}

void SendQueue::drop_head(BlockPool& pool) {
  Block* block = head_;
  head_ = block->next;
  if (tail_ == block) tail_ = nullptr;
  if (cursor_ == block) cursor_ = nullptr;
  pool.give_back(block);
}

}  // namespace sluice::dataplane
