#include "dataplane/wire/received_frames.hpp"

#include <algorithm>

namespace sluice::dataplane {

bool ReceivedFrames::fills_gap(std::uint64_t number) const {
  const std::uint64_t offset = number - horizon_;
  return number >= horizon_ &&
         std::none_of(ranges_.begin(), ranges_.begin() + count_,
                      [&](const Range& range) { return range.begin <= offset && offset < range.end; });
}

void ReceivedFrames::insert(std::uint64_t number) {
  if (number - horizon_ >= memory) forget_below(number - memory / 2);
  end_ = std::max(end_, number + 1);
  const auto offset = static_cast<std::uint16_t>(number - horizon_);
  std::size_t at = count_++;
  for (; at != 0 && ranges_[at - 1].begin > offset; --at) ranges_[at] = ranges_[at - 1];
  ranges_[at] = {.begin = offset, .end = static_cast<std::uint16_t>(offset + 1)};
  if (at + 1 < count_ && ranges_[at + 1].begin == offset + 1) {
    ranges_[at].end = ranges_[at + 1].end;
    erase(at + 1);
  }
  if (at != 0 && ranges_[at - 1].end == offset) {
    ranges_[at].begin = ranges_[at - 1].begin;
    erase(at - 1);
  }
  if (count_ > max_ranges) forget_below(horizon_ + ranges_[0].end);
}

void ReceivedFrames::erase(std::size_t at) {
  std::copy(ranges_.begin() + at + 1, ranges_.begin() + count_, ranges_.begin() + at);
  --count_;
}

void ReceivedFrames::forget_below(std::uint64_t horizon) {
  const std::uint64_t step = horizon - horizon_;
  horizon_ = horizon;
  while (count_ != 0 && ranges_[0].end <= step) erase(0);
  for (Range& range : std::span(ranges_).first(count_)) {
    range.begin = static_cast<std::uint16_t>(range.begin > step ? range.begin - step : 0);
    range.end = static_cast<std::uint16_t>(range.end - step);
  }
}

void ReceivedFrames::write_ack(FrameWriter& frame, chunk::Ack ack) {
  while (count_ > 1 && ranges_[0].reports >= enough_reports) forget_below(horizon_ + ranges_[0].end);
  ack.largest = end_ - 1;
  std::byte* next = frame.add(ack, count_ * sizeof(chunk::AckRange)).data();
  const std::uint32_t top = ranges_[count_ - 1].end;
  for (std::size_t at = count_; at-- != 0;) {
    Range& range = ranges_[at];
    next = store(next, chunk::AckRange{top - range.end, std::uint32_t{range.end} - range.begin});
    if (range.reports < enough_reports) ++range.reports;
  }
}

}  // namespace sluice::dataplane
