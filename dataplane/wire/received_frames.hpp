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
  [[nodiscard]] std::uint64_t end() const { return end_; }

  // For one that is new: everything below `end` is too old to tell.
  void resume(std::uint64_t end) { end_ = horizon_ = end; }

  [[nodiscard]] bool is_new(std::uint64_t number) const { return number >= end_ || fills_gap(number); }

  // The number must be new. Returns whether it came in order.
  bool add(std::uint64_t number) {
    if (count_ != 0 && number == end_ && end_ - horizon_ < memory) [[likely]] {
      ++end_;
      ++ranges_[count_ - 1].end;
      ranges_[count_ - 1].reports = 0;
      return true;
    }
    insert(number);
    return false;
  }

  // Adds `ack`, with the largest number and the ranges. At least one frame must have been accepted.
  void write_ack(FrameWriter& frame, chunk::Ack ack);

 private:
  static constexpr std::size_t max_ranges = 16;
  // The gap that a lost frame leaves is never filled, so an old range goes once it was reported this often.
  static constexpr std::uint8_t enough_reports = 4;
  // How far back from the end anything is known, so that ranges need only 16 bits.
  static constexpr std::uint64_t memory = 0xffff;

  // Counted from the horizon.
  struct [[gnu::packed]] Range {
    std::uint16_t begin = 0;
    std::uint16_t end = 0;
    std::uint8_t reports = 0;
  };

  [[nodiscard]] bool fills_gap(std::uint64_t number) const;
  void insert(std::uint64_t number);
  void erase(std::size_t at);
  void forget_below(std::uint64_t horizon);

  std::uint64_t end_ = 0;
  std::uint64_t horizon_ = 0;  // numbers below it are too old to tell
  std::uint8_t count_ = 0;
  std::array<Range, max_ranges + 1> ranges_{};  // ascending
};

}  // namespace sluice::dataplane
