#include "dataplane/wire/rivalry.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

namespace sluice::dataplane {
namespace {

// The pauses and losses leave a little under half.
constexpr float claimed_share = 0.55F;

// TCP can leave a short queue empty for a long time after a loss.
constexpr std::uint16_t rounds_remembered = 2048;

// Cubic (RFC 9438), as bold as about four flows together. Windows are in frames here.
constexpr float kept_on_loss = 0.85F;
constexpr float curve_scale = 3.2F;
constexpr float least_growth = 2;
// Many rivals would have overflowed the buffer again by then.
constexpr int round_trips_to_forget_loss = 16;

float ns(Duration duration) { return static_cast<float>(duration.count()); }

}  // namespace

void Rivalry::suspect(float speed) {
  link_speed_ = std::max(link_speed_, speed);
  end_round(true);
}

float Rivalry::claim(const Round& round, Instant now) {
  if (round.congested) {
    peak_ = round.window;
    lost_at_ = now;
  }
  return std::min(claimed_share * link_speed_ * ns(round.round_trip),
                  round.congested ? kept_on_loss * round.window : grown(round, now));
}

float Rivalry::grown(const Round& round, Instant now) const {
  if (peak_ == 0) return 4 * round.window;
  if (now - lost_at_ > round_trips_to_forget_loss * round.round_trip) return 1.5F * round.window;
  const float scale = curve_scale * round.frame_size;
  const float past_plateau =
      std::chrono::duration<float>(now - lost_at_).count() - std::cbrt(peak_ * (1 - kept_on_loss) / scale);
  const float curve = peak_ + scale * past_plateau * past_plateau * past_plateau;
  return std::max(round.window + least_growth * round.frame_size, curve);
}

void Rivalry::end_round(bool contested) {
  contested_ = contested;
  if (contested) {
    rounds_left_ = rounds_remembered;
  } else if (--rounds_left_ == 0) {
    *this = {};
  }
}

void Rivalry::sound(float speed, Duration length, Instant now) {
  if (!active()) link_speed_ = speed;
  rounds_left_ = rounds_remembered;
  paused_at_ = now;
  paused_speed_ = speed;
  pause_ns_ = ns(length);
  before_ns_ = latest_ns_;
  samples_after_ = 0;
}

// Each side of the pause is the lesser of two samples, since noise only ever adds.
std::optional<float> Rivalry::sample(Duration round_trip, Duration lowest, Instant now) {
  const float queue = std::min(ns(round_trip - lowest), latest_ns_);
  latest_ns_ = ns(round_trip - lowest);
  if (!sounding()) return {};
  const float sent_after = ns(now - round_trip - paused_at_);
  if (sent_after <= 0) before_ns_ = queue;
  if (sent_after < pause_ns_ || ++samples_after_ < 2) return {};
  paused_at_ = never;

  // The queue may have gone before the pause began, or be growing too fast for a pause to show.
  if (before_ns_ < pause_ns_ / 2) return {};
  const float share = (before_ns_ - queue) / std::min(pause_ns_, before_ns_);
  if (share < -0.25F) return {};
  // A rival is believed the second time.
  if (std::exchange(seemed_alone_, share > alone) && !seemed_alone_) return {};
  learn(share);
  return share;
}

// Noise is smoothed, and a real change is followed quickly.
void Rivalry::learn(float share) {
  const float surprise = paused_speed_ / std::clamp(share, 0.1F, 1.0F) / link_speed_;
  const bool slight = surprise > 0.7F && surprise < 1.4F;
  link_speed_ *= std::pow(surprise, share > 0.9F ? 1 : slight ? 0.25F : 0.6F);
}

}  // namespace sluice::dataplane
