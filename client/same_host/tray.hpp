// Where a sender gathers the records of its next ring entry. Their sends have completed, so the tray is
// shared: the reader looks into it now and then, in case the sender has turned to other work, or died.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ipc/ring.hpp"

namespace sluice::client::same_host {

class Tray {
 public:
  static constexpr std::size_t footprint = 4096;
  static constexpr std::size_t capacity = footprint - ipc::cache_line;

  Tray() = default;
  explicit Tray(std::byte* memory) : memory_(memory) {}

  [[nodiscard]] std::byte* records() const { return memory_ + ipc::cache_line; }

  // Its first `size` bytes are the entry that `ring` will commit next. That commit voids the label, and
  // only after it may those bytes change. Pairs with `waiting`.
  void label(const ipc::RingWriter& ring, std::size_t size) const {
    ipc::shared_word(memory_).store(ring.position() * footprint + size, std::memory_order_release);
  }

  // The start of the entry that `ring` will read next. A copy of it is good if the ring is still empty
  // afterwards.
  [[nodiscard]] Bytes waiting(const ipc::RingReader& ring) const {
    const std::uint64_t size =
        ipc::shared_word(memory_).load(std::memory_order_acquire) - ring.position() * footprint;
    return {records(), size <= capacity ? size : 0};
  }

 private:
  std::byte* memory_ = nullptr;
};

}  // namespace sluice::client::same_host
