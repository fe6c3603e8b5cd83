// Which of its rail's source ports a path sends from. Switches choose a way by the ports, so another port is
// the only means of getting round a link that drops frames.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "dataplane/frag/fragment.hpp"

namespace sluice::dataplane {

// The calls that return a bool say whether the path has moved.
class SourcePort {
 public:
  [[nodiscard]] std::uint8_t flow() const { return flow_; }

  [[nodiscard]] bool searching() const { return searching_; }

  // Probes go unanswered. Every other one tries a new port, since the peer may only be busy, or may be able
  // to answer only the old one.
  void search() {
    // The rail's own port comes first, since only that one hears the Reset of a peer that has restarted.
    if (!searching_ && settled_ != 0) candidate_ = flow_count - 1;
    flow_ = flow_ == settled_ ? next_candidate() : settled_;
    searching_ = true;
  }

  // `oldest` carried the oldest of the frames that an acknowledgement covered.
  bool answered(std::uint8_t oldest, std::uint32_t frames) {
    sent_ += frames;
    if (sent_ > frames_for_each_loss * (lost_ + needed_)) {
      sent_ = lost_ = bad_rounds_ = 0;
      needed_ = first_needed;
    }
    return std::exchange(searching_, false) && settle(oldest);
  }

  // Frames that were in flight together make one bad round, so an overflow alone moves nothing.
  bool lost(std::uint64_t number, std::uint64_t next_number) {
    ++lost_;
    if (number < counted_end_) return false;
    counted_end_ = next_number;
    if (++bad_rounds_ < (settled_ == 0 ? needed_ : std::max<int>(needed_ / 32, first_needed))) return false;
    const bool lossy = lost_ * frames_for_each_loss >= sent_;
    sent_ = lost_ = bad_rounds_ = 0;
    if (!lossy) return false;
    if (++moves_ % tries_at_each_patience != 0) return move();
    // Where every way loses, moving only reorders frames. It grows rarer, and the time is spent on the rail's
    // own port, which drivers serve fastest.
    needed_ = std::min<std::uint16_t>(4 * needed_, most_needed);
    return settle(0);
  }

  bool move() { return settle(next_candidate()); }

 private:
  static constexpr std::uint32_t frames_for_each_loss = 200;
  static constexpr std::uint16_t first_needed = 8;
  static constexpr std::uint16_t most_needed = 8192;
  static constexpr std::uint8_t tries_at_each_patience = 4;

  std::uint8_t next_candidate() {
    do {
      candidate_ = static_cast<std::uint8_t>((candidate_ + 1U) % flow_count);
    } while (candidate_ == settled_);
    return candidate_;
  }

  bool settle(std::uint8_t flow) {
    flow_ = flow;
    return std::exchange(settled_, flow) != flow;
  }

  std::uint64_t counted_end_ = 0;
  std::uint32_t sent_ = 0;
  std::uint32_t lost_ = 0;
  std::uint16_t bad_rounds_ = 0;
  std::uint16_t needed_ = first_needed;
  std::uint8_t flow_ = 0;
  std::uint8_t settled_ = 0;
  std::uint8_t candidate_ = 0;
  std::uint8_t moves_ = 0;
  bool searching_ = false;
};

}  // namespace sluice::dataplane
