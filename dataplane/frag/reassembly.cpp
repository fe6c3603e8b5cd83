#include "dataplane/frag/reassembly.hpp"

namespace sluice::dataplane {

Reassembly::Reassembly(BlockPool& pool, std::uint64_t delivered) : pool_(pool), consumed_(delivered) {
  present_.add(0, delivered);
}

Reassembly::~Reassembly() {
  while (!blocks_.empty()) drop_front();
}

bool Reassembly::store(std::uint64_t offset, Bytes bytes) {
  if (offset > present_.floor() && present_.crowded()) return false;
  present_.add(offset, offset + bytes.size());
  while (!bytes.empty()) {
    const std::size_t slot = offset / Block::capacity - consumed_ / Block::capacity;
    const std::size_t skip = offset % Block::capacity;
    const std::size_t step = std::min(bytes.size(), Block::capacity - skip);
    if (slot >= blocks_.size()) blocks_.resize(slot + 1);
    if (blocks_[slot] == nullptr) blocks_[slot] = pool_.take(offset - skip);
    std::memcpy(blocks_[slot]->bytes.data() + skip, bytes.data(), step);
    bytes = bytes.subspan(step);
    offset += step;
  }
  return true;
}

Bytes Reassembly::front() const {
  if (present_.floor() == consumed_) return {};
  const std::size_t skip = consumed_ % Block::capacity;
  return {blocks_.front()->bytes.data() + skip,
          std::min(present_.floor() - consumed_, Block::capacity - skip)};
}

void Reassembly::consume(std::size_t size) {
  consumed_ += size;
  if (size != 0 && consumed_ % Block::capacity == 0) drop_front();
}

void Reassembly::drop_front() {
  if (blocks_.front() != nullptr) pool_.give_back(blocks_.front());
  blocks_.pop_front();
}

}  // namespace sluice::dataplane
