// Frames on their way from one polling thread to another, or to the same. Each end has one thread.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "core/prefetch.hpp"
#include "hw/driver.hpp"

namespace sluice::node {

// Unlike ipc::RingReader, the reader may hold a whole burst in place.
class FrameRing {
 public:
  static constexpr std::size_t capacity = 1 << 20;

  // The writer's side. The reader sees nothing before `publish`.

  // How many more frames of that size fit, counting no further than `wanted`.
  [[nodiscard]] std::size_t room(std::size_t size, std::size_t wanted) {
    if (limit_ - written_ < wanted * span_of(size)) {
      limit_ = released_.load(std::memory_order_acquire) + capacity;  // pairs with `release`
    }
    return std::min<std::size_t>(wanted, (limit_ - written_) / span_of(size));
  }

  // Copies the frame. False if it does not fit.
  [[nodiscard]] bool push(const hw::Fragment& frame) {
    if (frame.size > hw::max_frame_size || room(frame.size, 1) == 0) return false;
    copy_bytes(store(at(written_), frame), frame.data, frame.size);
    written_ += span_of(frame.size);
    return true;
  }

  // True if there was anything new.
  bool publish() {
    if (published_.load(std::memory_order_relaxed) == written_) return false;
    published_.store(written_);  // pairs with `empty`, and comes before a look at the reader's Bell
    return true;
  }

  // The reader's side.

  [[nodiscard]] bool empty() {
    if (read_ == known_) known_ = published_.load();  // pairs with `publish`
    return read_ == known_;
  }

  // There must be one. It is good until `release`.
  hw::Fragment take() {
    auto frame = load<hw::Fragment>(at(read_));
    frame.data = at(read_) + sizeof frame;
    read_ += span_of(frame.size);
    return frame;
  }

  void release() {
    if (released_.load(std::memory_order_relaxed) == read_) return;
    released_.store(read_, std::memory_order_release);  // pairs with `room`
  }

 private:
  static constexpr std::size_t span_of(std::size_t size) {
    return (sizeof(hw::Fragment) + size + cache_line - 1) & ~(cache_line - 1);
  }

  // A frame never wraps; it overhangs the end.
  struct alignas(cache_line) Memory {
    std::array<std::byte, capacity + sizeof(hw::Fragment) + hw::max_frame_size> bytes;
  };

  [[nodiscard]] std::byte* at(std::uint64_t position) const { return &memory_->bytes[position % capacity]; }

  // Left untouched, so that a ring which carries nothing takes no memory.
  std::unique_ptr<Memory> memory_ = std::make_unique_for_overwrite<Memory>();
  alignas(cache_line) std::uint64_t written_ = 0;
  std::uint64_t limit_ = capacity;
  alignas(cache_line) std::atomic<std::uint64_t> published_{0};
  alignas(cache_line) std::uint64_t read_ = 0;
  std::uint64_t known_ = 0;
  alignas(cache_line) std::atomic<std::uint64_t> released_{0};
};

}  // namespace sluice::node
