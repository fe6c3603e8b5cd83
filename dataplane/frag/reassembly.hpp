// Stream bytes that cannot be delivered yet, because earlier ones are missing or the client has no
// room. A channel has one only while that lasts, and its credit bounds the size.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>

#include "core/bytes.hpp"
#include "dataplane/frag/block_pool.hpp"
#include "dataplane/frag/range_set.hpp"

namespace sluice::dataplane {

class Reassembly {
 public:
  Reassembly(BlockPool& pool, std::uint64_t delivered);
  Reassembly(const Reassembly&) = delete;
  Reassembly& operator=(const Reassembly&) = delete;
  Reassembly(Reassembly&&) = delete;
  Reassembly& operator=(Reassembly&&) = delete;
  ~Reassembly();

  // `offset` must not be below what was consumed. False if there are too many gaps to track.
  [[nodiscard]] bool store(std::uint64_t offset, Bytes bytes);

  // Some of the bytes that are next in order; none if a gap is next.
  [[nodiscard]] Bytes front() const;
  void consume(std::size_t size);

  [[nodiscard]] bool empty() const { return present_.floor() == consumed_ && present_.islands() == 0; }

  // `visit(offset, bytes)`, for all that it holds, in order.
  template <class Visit>
  void for_each(Visit visit) const {
    present_.for_each([&](std::uint64_t begin, std::uint64_t end) {
      for (std::uint64_t offset = std::max(begin, consumed_); offset < end;) {
        const Block& block = *blocks_[offset / Block::capacity - consumed_ / Block::capacity];
        const std::size_t skip = offset % Block::capacity;
        const std::size_t size = std::min(end - offset, Block::capacity - skip);
        visit(offset, Bytes(block.bytes).subspan(skip, size));
        offset += size;
      }
    });
  }

 private:
  void drop_front();

  BlockPool& pool_;
  std::uint64_t consumed_;
  RangeSet present_;
  std::deque<Block*> blocks_;  // from the one that holds consumed_; null where nothing has come
};

}  // namespace sluice::dataplane
