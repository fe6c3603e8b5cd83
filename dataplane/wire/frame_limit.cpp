#include "dataplane/wire/frame_limit.hpp"

#include <algorithm>
#include <chrono>

#include "hw/driver.hpp"

namespace sluice::dataplane {
namespace {

// It passes nearly every tunnel.
constexpr std::uint16_t safe_size = 1200;

constexpr std::uint8_t losses_to_shrink = 4;
constexpr std::uint8_t tries_for_a_size = 3;
// The route may have changed by then.
constexpr Duration between_searches = std::chrono::seconds(30);

}  // namespace

// Frames that were in flight together count as one loss.
bool FrameLimit::lost(std::uint16_t frame_bytes, std::uint64_t number, std::uint64_t next_number) {
  if (frame_bytes <= hw::min_frame_size || number < counted_end_) return false;
  counted_end_ = next_number;
  suspect_ = std::min(suspect_, frame_bytes);
  if (++losses_ < losses_to_shrink) return false;
  bytes_ = suspect_ > safe_size ? safe_size : hw::min_frame_size;
  forgive();
  too_large_ = none;
  probes_lost_ = 0;
  probe_at_ = {};
  return true;
}

// The full size comes first, since the losses may have been chance.
std::uint16_t FrameLimit::send_probe() {
  probe_at_ = never;
  return too_large_ == none ? agreed_ : static_cast<std::uint16_t>((bytes_ + too_large_) / 2);
}

void FrameLimit::probe_arrived(std::uint16_t size, Instant now) {
  bytes_ = std::max(bytes_, size);
  search_on(now);
}

void FrameLimit::probe_lost(std::uint16_t size, Instant now) {
  probe_at_ = now;
  if (++probes_lost_ < tries_for_a_size) return;
  too_large_ = size;
  search_on(now);
}

void FrameLimit::search_on(Instant now) {
  probes_lost_ = 0;
  probe_at_ = now;
  if (bytes_ != agreed_ && too_large_ > bytes_ + 1) return;
  too_large_ = none;
  probe_at_ = bytes_ == agreed_ ? never : now + between_searches;
}

}  // namespace sluice::dataplane
