// A simulated cable, and the queue in front of each of its ends.
#pragma once

#include <algorithm>
#include <cstddef>

#include "core/time.hpp"

namespace sluice::test {

// Ethernet's header, checksum, preamble and gap, and the IP and UDP headers.
inline constexpr std::size_t wire_overhead = 66;

// Joins one rail to the switch.
struct Cable {
  double gigabits = 0;                 // a second; zero for a link that takes no time and has no queue
  std::size_t buffer_bytes = 4 << 20;  // of the switch's queue towards the rail
  std::size_t mark_bytes = 0;          // a longer queue marks frames; zero for a switch without ECN
  Duration delay{};                    // on top of the network's, for frames towards the rail
};

// First in, first out. It knows only when it will be empty, which says all the rest.
class CableQueue {
 public:
  explicit CableQueue(double gigabits) : ns_per_byte_(gigabits == 0 ? 0 : 8 / gigabits) {}

  [[nodiscard]] std::size_t bytes(Instant now) const {
    return ns_per_byte_ == 0 ? 0
                             : static_cast<std::size_t>(std::max(empty_at_ - ns(now), 0.0) / ns_per_byte_);
  }
  [[nodiscard]] Instant down_to(std::size_t bytes) const {
    return at(empty_at_ - static_cast<double>(bytes) * ns_per_byte_);
  }

  // Returns when the frame's last bit has left.
  Instant add(std::size_t frame_bytes, Instant now) {
    empty_at_ =
        std::max(empty_at_, ns(now)) + static_cast<double>(frame_bytes + wire_overhead) * ns_per_byte_;
    return at(empty_at_);
  }

 private:
  static double ns(Instant instant) { return static_cast<double>(instant.time_since_epoch().count()); }
  static Instant at(double ns) { return Instant{Duration{static_cast<std::int64_t>(ns)}}; }

  double ns_per_byte_;
  double empty_at_ = 0;  // in nanoseconds, with the fractions that a fast link needs
};

}  // namespace sluice::test
