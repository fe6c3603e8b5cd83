// A path's congestion window: slow start, then additive increase and a decrease on loss.
#pragma once

#include <algorithm>
#include <cstdint>

namespace sluice::dataplane {

class CongestionWindow {
 public:
  CongestionWindow() = default;
  // `ceiling` is what the peer's rail can hold between polls; more would only be dropped there.
  CongestionWindow(std::uint32_t frame_size, std::uint32_t ceiling)
      : frame_size_(frame_size),
        ceiling_(std::clamp(ceiling, floor(), largest)),
        threshold_(ceiling_),
        window_(std::min(initial, ceiling_)) {}

  [[nodiscard]] bool open() const { return in_flight_ < window_; }

  // Whether that frame, or any later one, may have been given up as lost.
  [[nodiscard]] bool lost_since(std::uint64_t number) const { return recovery_end_ > number; }

  // Losses keep the window below this, and make loans dear.
  [[nodiscard]] bool wide() const { return window_ >= initial && in_flight_ < window_; }

  // Returns whether the frame took the last of the window, or of its first half: the sender will
  // then soon be waiting for an acknowledgement.
  bool sent(std::uint32_t bytes) {
    const std::uint32_t before = in_flight_;
    in_flight_ += bytes;
    const bool past_half = in_flight_ >= window_ / 2;
    in_use_ = in_use_ || past_half;
    return !open() || (past_half && before < window_ / 2);
  }

  void acknowledged(std::uint32_t bytes, std::uint64_t number) {
    // A window that the sender does not use has proved nothing.
    if (in_use_ && number >= recovery_end_ && window_ < ceiling_) grow(bytes);
    in_flight_ -= bytes;
    if (in_flight_ == 0) in_use_ = false;
  }

  // Frames sent before the window last shrank do not shrink it again.
  void lost(std::uint32_t bytes, std::uint64_t number, std::uint64_t next_number) {
    in_flight_ -= bytes;
    if (number < recovery_end_) return;
    recovery_end_ = next_number;
    threshold_ = window_ = std::max(window_ / 10 * 7, floor());
  }

 private:
  static constexpr std::uint32_t initial = 128 << 10;
  static constexpr std::uint32_t largest = 16 << 20;

  [[nodiscard]] std::uint32_t floor() const { return 4 * frame_size_; }

  void grow(std::uint32_t bytes) {
    if (window_ < threshold_) {
      window_ += bytes;
    } else if ((credit_ += bytes) >= window_) {
      credit_ = 0;
      window_ += frame_size_;
    }
    window_ = std::min(window_, ceiling_);
  }

  std::uint32_t frame_size_ = 0;
  std::uint32_t ceiling_ = 0;
  std::uint32_t threshold_ = 0;
  std::uint32_t window_ = 0;
  std::uint32_t in_flight_ = 0;
  std::uint32_t credit_ = 0;
  std::uint64_t recovery_end_ = 0;
  bool in_use_ = false;
};

}  // namespace sluice::dataplane
