// The largest frame that a path sends, found without ICMP (RFC 8899). It starts at what both ends agreed on.
// When a hop drops that size it falls to a safe one, and padded probes search for the most that passes.
#pragma once

#include <cstdint>

#include "core/time.hpp"

namespace sluice::dataplane {

class FrameLimit {
 public:
  FrameLimit() = default;
  explicit FrameLimit(std::uint16_t agreed) : agreed_(agreed), bytes_(agreed) {}

  [[nodiscard]] std::uint32_t bytes() const { return bytes_; }
  [[nodiscard]] std::uint16_t agreed() const { return agreed_; }

  void acknowledged(std::uint32_t frame_bytes) {
    if (frame_bytes >= suspect_) forgive();
  }
  // Returns whether the limit fell.
  bool lost(std::uint16_t frame_bytes, std::uint64_t number, std::uint64_t next_number);

  [[nodiscard]] bool probe_due(Instant now) const { return now >= probe_at_; }
  // Returns its size. One is out at a time.
  std::uint16_t send_probe();
  void probe_arrived(std::uint16_t size, Instant now);
  void probe_lost(std::uint16_t size, Instant now);

 private:
  static constexpr std::uint16_t none = 0xffff;

  void forgive() {
    suspect_ = none;
    losses_ = 0;
  }
  void search_on(Instant now);

  std::uint16_t agreed_ = 0;
  std::uint16_t bytes_ = 0;
  std::uint16_t too_large_ = none;  // as far as this search has shown
  std::uint16_t suspect_ = none;    // the smallest size lost since a frame that large was acknowledged
  std::uint8_t losses_ = 0;
  std::uint8_t probes_lost_ = 0;
  std::uint64_t counted_end_ = 0;
  Instant probe_at_ = never;
};

}  // namespace sluice::dataplane
