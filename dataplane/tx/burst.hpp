// The fragments that a path is filling, on a rail without a key.
#pragma once

#include <span>

#include "core/prefetch.hpp"
#include "dataplane/frag/fragment.hpp"
#include "dataplane/wire/frame.hpp"

namespace sluice::dataplane {

// A run fills whole fragments, which another core may have read last, so it asks for them ahead.
[[gnu::always_inline]] inline void claim_ahead(std::span<Fragment> room, std::size_t frame_size) {
  constexpr std::size_t frames = 2;
  if (frames < room.size()) prefetch_to_write({room[frames].data, frame_size});
}

class Burst {
 public:
  explicit Burst(std::span<Fragment> room) : room_(room) {}

  [[nodiscard]] std::span<Fragment> room() const { return room_.subspan(used_); }

  // The first of `room` is full. Checksums are one frame behind, so that the processor works on one while it
  // is still copying into the next.
  void filled() {
    checksum_last();
    ++used_;
  }

  // Returns the number of frames.
  std::size_t finish() {
    checksum_last();
    return used_;
  }

 private:
  void checksum_last() const {
    if (used_ != 0) add_checksum({room_[used_ - 1].data, room_[used_ - 1].size});
  }

  std::span<Fragment> room_;
  std::size_t used_ = 0;
};

}  // namespace sluice::dataplane
