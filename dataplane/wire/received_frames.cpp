#include "dataplane/wire/received_frames.hpp"

#include <algorithm>
#include <limits>

namespace sluice::dataplane {

bool ReceivedFrames::fills_gap(std::uint64_t number) const {
  return number >= horizon_ &&
         std::none_of(ranges_.begin(), ranges_.begin() + count_,
                      [&](const Range& range) { return range.begin <= number && number < range.end; });
}

void ReceivedFrames::insert(std::uint64_t number) {
  std::size_t at = count_++;
  for (; at != 0 && ranges_[at - 1].begin > number; --at) ranges_[at] = ranges_[at - 1];
  ranges_[at] = {.begin = number, .end = number + 1};
  if (at + 1 < count_ && ranges_[at + 1].begin == number + 1) {
    ranges_[at].end = ranges_[at + 1].end;
    erase(at + 1);
  }
  if (at != 0 && ranges_[at - 1].end == number) {
    ranges_[at].begin = ranges_[at - 1].begin;
    erase(at - 1);
  }
  if (count_ > max_ranges) forget_oldest();
}

void ReceivedFrames::erase(std::size_t at) {
  std::copy(ranges_.begin() + at + 1, ranges_.begin() + count_, ranges_.begin() + at);
  --count_;
}

void ReceivedFrames::forget_oldest() {
  horizon_ = ranges_[0].end;
  erase(0);
}

void ReceivedFrames::write_ack(FrameWriter& frame, std::uint16_t delay_us) {
  constexpr std::uint64_t widest = std::numeric_limits<std::uint32_t>::max();
  while (count_ > 1 && (ranges_[0].reports >= enough_reports || end() - ranges_[0].end > widest))
    forget_oldest();
  std::byte* next = frame.add(chunk::Ack{end() - 1, delay_us}, count_ * sizeof(chunk::AckRange)).data();
  for (std::size_t at = count_; at-- != 0;) {
    Range& range = ranges_[at];
    next =
        store(next, chunk::AckRange{static_cast<std::uint32_t>(end() - range.end),
                                    static_cast<std::uint32_t>(std::min(range.end - range.begin, widest))});
    if (range.reports < enough_reports) ++range.reports;
  }
}

}  // namespace sluice::dataplane
