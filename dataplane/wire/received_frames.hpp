// The numbers of the frames that a path has accepted lately: for dropping repeats, and for
// acknowledging. Forgetting is always safe, since a frame that is neither accepted nor acknowledged
// has its content sent again.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "dataplane/wire/frame.hpp"

namespace sluice::dataplane {

class ReceivedFrames {
 public:
  // One past the largest number accepted.
  [[nodiscard]] std::uint64_t end() const { return count_ == 0 ? 0 : ranges_[count_ - 1].end; }

  [[nodiscard]] bool is_new(std::uint64_t number) const { return number >= end() || fills_gap(number); }

  // The number must be new. Returns whether it came in order.
  bool add(std::uint64_t number) {
    if (count_ != 0 && number == end()) [[likely]] {
      ++ranges_[count_ - 1].end;
      ranges_[count_ - 1].reports = 0;
      return true;
    }
    insert(number);
    return false;
  }

  // At least one frame must have been accepted.
  void write_ack(FrameWriter& frame, std::uint16_t delay_us);

 private:
  static constexpr std::size_t max_ranges = 16;
  // The gap that a lost frame leaves is never filled, so an old range goes once it was reported this often.
  static constexpr std::uint8_t enough_reports = 4;

  struct Range {
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
    std::uint8_t reports = 0;
  };

  [[nodiscard]] bool fills_gap(std::uint64_t number) const;
  void insert(std::uint64_t number);
  void erase(std::size_t at);
  void forget_oldest();

  std::uint64_t horizon_ = 0;  // numbers below it are too old to tell
  std::size_t count_ = 0;
  std::array<Range, max_ranges + 1> ranges_{};  // ascending
};

}  // namespace sluice::dataplane
