// The largest frame that a path sends: what both ends agreed on, or less while a hop between them drops
// that size. It needs no ICMP (black hole detection, as in RFC 8899).
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>

#include "core/time.hpp"
#include "hw/driver.hpp"

namespace sluice::dataplane {

class FrameLimit {
 public:
  FrameLimit() = default;
  explicit FrameLimit(std::uint32_t agreed) : agreed_(agreed), bytes_(agreed) {}

  [[nodiscard]] std::uint32_t bytes() const { return bytes_; }

  void acknowledged(std::uint32_t frame_bytes, Instant now) {
    if (frame_bytes >= suspect_) forgive();
    if (now >= restore_at_) *this = FrameLimit(agreed_);
  }

  // Frames that were in flight together count as one loss.
  void lost(std::uint32_t frame_bytes, std::uint64_t number, std::uint64_t next_number, Instant now) {
    if (frame_bytes <= hw::min_frame_size || number < counted_end_) return;
    counted_end_ = next_number;
    suspect_ = std::min(suspect_, frame_bytes);
    if (++losses_ < losses_to_shrink) return;
    bytes_ = *std::find_if(steps.begin(), steps.end(), [&](std::uint32_t step) { return step < suspect_; });
    restore_at_ = now + shrunk_for;
    forgive();
  }

 private:
  // For the MTUs of Ethernet, of most tunnels and of IPv6, and then the least.
  static constexpr std::array<std::uint32_t, 4> steps{1472, 1372, 1252, hw::min_frame_size};
  static constexpr std::uint8_t losses_to_shrink = 4;
  // The route may change, or the losses may have been chance. Finding the hop again takes a few round trips.
  static constexpr Duration shrunk_for = std::chrono::seconds(10);
  static constexpr std::uint32_t none = ~0U;

  void forgive() {
    suspect_ = none;
    losses_ = 0;
  }

  std::uint32_t agreed_ = 0;
  std::uint32_t bytes_ = 0;
  std::uint32_t suspect_ = none;  // the smallest size lost since a frame that large was acknowledged
  std::uint8_t losses_ = 0;
  std::uint64_t counted_end_ = 0;
  Instant restore_at_ = never;
};

}  // namespace sluice::dataplane
