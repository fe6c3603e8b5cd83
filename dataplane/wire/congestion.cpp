#include "dataplane/wire/congestion.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "dataplane/wire/lull.hpp"

namespace sluice::dataplane {
namespace {

using namespace std::chrono_literals;

// A window below one frame is a frame every few round trips, which many senders into one link need.
constexpr float smallest = 512;
constexpr float largest = 64 << 20;

// No link loses this much by chance: it is a policer, or a buffer too short to show as delay.
constexpr float heavy_loss = 0.05F;
constexpr float loss_memory = 128;  // frames

// A frame and its acknowledgement each wait for up to a pass at both ends.
constexpr int passes_allowed = 2;

constexpr std::uint8_t strikes_to_give_up = 7;
constexpr std::uint8_t strikes_in_a_long_queue = 5;
constexpr std::uint16_t rounds_of_wariness = 1024;
// Enough for a full frame on the slowest link. More than this is a queue.
constexpr Duration longest_excuse = 2ms;

constexpr float negligible_share = 0.03F;

float speed_of(std::uint32_t bytes, Duration time) {
  return static_cast<float>(bytes) / static_cast<float>(std::max(time, Duration{1}).count());
}

float ratio(Duration part, Duration whole) {
  return static_cast<float>(part.count()) / static_cast<float>(whole.count());
}

}  // namespace

CongestionWindow::CongestionWindow(std::uint32_t frame_size, std::uint32_t receive_bytes)
    : frame_size_(frame_size),
      receive_bytes_(std::max(receive_bytes, 4 * frame_size)),
      window_(std::min(initial, receive_bytes_)) {}

float CongestionWindow::paced_bytes() const {
  const float gain = starting_ ? 2 : window_ < 2 * frame_size_ ? 1 : 1.25F;
  return gain * static_cast<float>(window_);
}

Duration CongestionWindow::least_target() const { return 15us + gauge_.lowest() / 32; }

// Small windows put up with more. That pulls shares together, and gives many senders a longer queue than few.
Duration CongestionWindow::target() const {
  constexpr float ns_at_one_byte = 1.2e6F;
  const Duration for_small{
      static_cast<std::int64_t>(ns_at_one_byte / std::sqrt(static_cast<float>(window_)))};
  return least_target() + for_small;
}

// What is on the wire is not in the peer's buffer. Twice that leaves room to find more speed.
float CongestionWindow::ceiling() const {
  const float on_wire = speed_ * static_cast<float>(gauge_.lowest().count());
  return std::min(std::max(static_cast<float>(receive_bytes_), 2 * on_wire), largest);
}

void CongestionWindow::resize(float bytes) {
  window_ = static_cast<std::uint32_t>(std::clamp(bytes, smallest, ceiling()));
}

void CongestionWindow::cut(float kept, std::uint64_t next_number) {
  resize(kept * (static_cast<float>(window_) + step()));
  cut_at_ = next_number;
  starting_ = false;
  calm_rounds_ = 0;
}

void CongestionWindow::lost(std::uint32_t bytes, std::uint64_t number) {
  in_flight_ -= bytes;
  loss_rate_ += (1 - loss_rate_) / loss_memory;
  gauge_.lost();
  round_.lost = round_.lost || number >= cut_at_;
}

void CongestionWindow::acknowledged(const Feedback& feedback, Instant now) {
  in_flight_ -= feedback.bytes;
  round_.bytes += feedback.bytes;
  round_.frames += feedback.frames;
  round_.marks += feedback.marks;
  if (loss_rate_ > negligible_loss / 2)
    loss_rate_ *= std::exp(-static_cast<float>(feedback.frames) / loss_memory);
  gauge_.sample(feedback.round_trip);
  if (rivalry_.active() && feedback.round_trip != QueueGauge::unknown) [[unlikely]] {
    take_sounding(feedback.round_trip, now);
  }

  if (starting_ && round_.used && round_.marks == 0 && feedback.round_trip != QueueGauge::unknown) {
    const Duration queued = feedback.round_trip - gauge_.unloaded() - passes_allowed * feedback.host_lag;
    if (queued < target()) resize(static_cast<float>(window_ + feedback.bytes));
  }
  // Small records that slip past the pacer must not make rounds quicker for the bulk that waits.
  const bool substantial =
      !round_.used || round_.lost || round_.bytes >= std::min(frame_size_, largest_frame()) / 2;
  if (feedback.largest >= round_.end && substantial) end_round(feedback, now);
}

void CongestionWindow::end_round(const Feedback& feedback, Instant now) {
  const Duration standing = gauge_.end_round();
  if (round_.bytes >= 4 * frame_size_) measure_speed(now);
  const std::uint32_t before = window_;
  const std::uint64_t cut_before = cut_at_;
  if (loaded() || round_.lost || round_.marks != 0) keep_queue_short(standing, feedback);
  if (rivalry_.active()) hold_share(before, standing, now);
  // That was no cut after all, so the loss of a frame now in flight must still count.
  if (rivalry_.contested() && !round_.lost) cut_at_ = cut_before;
  round_ = {.end = feedback.next_number, .began = now, .used = in_flight_ >= window_ / 2};
}

void CongestionWindow::measure_speed(Instant now) {
  if (gauge_.lowest() == QueueGauge::unknown) return;
  const Duration took = std::max({now - round_.began, gauge_.lowest(), Duration{1us}});
  const float seen = static_cast<float>(round_.bytes) / static_cast<float>(took.count());
  top_speed_ = std::max(top_speed_, seen);
  if (seen > speed_) {
    speed_ = seen;
  } else if (round_.used) {
    speed_ += (seen - speed_) / 4;
  }
}

void CongestionWindow::keep_queue_short(Duration standing, const Feedback& feedback) {
  // As DCTCP does (RFC 8257).
  const float marked =
      std::min(static_cast<float>(round_.marks) / static_cast<float>(std::max(round_.frames, 1U)), 1.0F);
  marked_share_ += (marked - marked_share_) / 8;
  float kept = round_.marks != 0 ? 1 - marked_share_ / 2 : 1;

  if (round_.lost && loss_rate_ > heavy_loss && window_ > 4 * frame_size_) kept = std::min(kept, 0.7F);
  if (standing == QueueGauge::unknown) {
    if (kept < 1) cut(kept, feedback.next_number);
    return;
  }

  if (wary_rounds_ != 0 && --wary_rounds_ == 0) gauge_.excuse(gauge_.lowest());
  lost_while_wary_ = wary_rounds_ != 0 && (lost_while_wary_ || round_.lost);
  if (loaded()) gauge_.excuse_at_most(standing);
  const Duration unloaded = gauge_.unloaded() + passes_allowed * feedback.host_lag;
  if (loaded()) kept = std::min(kept, answer_delay(standing, unloaded));
  if (round_.lost) kept = std::min(kept, answer_loss(standing, unloaded));

  if (strikes_ >= (standing - unloaded > longest_excuse ? strikes_in_a_long_queue : strikes_to_give_up)) {
    stop_yielding(standing);
  } else if (kept < 1) {
    cut(kept, feedback.next_number);
  } else if (round_.used && !starting_) {
    grow(standing - unloaded < least_target() / 4);
  }
}

float CongestionWindow::answer_delay(Duration standing, Duration unloaded) {
  const Duration before = std::exchange(last_standing_, standing);
  const Duration queued = standing - unloaded;
  if (queued <= target()) {
    strikes_ = 0;
    return 1;
  }
  if (strikes_ == 0) before_yielding_ = window_;
  // A buffer that overflows stays full for a while after everyone has backed off.
  const bool draining = before - standing > queued / 8 || loss_rate_ > heavy_loss;
  const bool our_own_kind = gauge_.crowded() && standing < Lull::far;
  if (strikes_ == 0 || !(draining || our_own_kind)) ++strikes_;
  return strikes_ > 2 && !draining ? 0.5F : std::max(ratio(unloaded + target() / 2, standing), 0.5F);
}

float CongestionWindow::answer_loss(Duration standing, Duration unloaded) const {
  return std::max(ratio(unloaded + least_target() / 4, standing), 0.5F);
}

// By the root of the window: little for each of many senders, yet enough for a long path, and still fair.
float CongestionWindow::step() const { return std::max(512.0F, std::sqrt(64 * static_cast<float>(window_))); }

// Doubling the step is not fair, so it waits until the link has plainly been left idle.
void CongestionWindow::grow(bool queue_is_empty) {
  constexpr int patient_rounds = 12;
  constexpr int most_calm = 24;
  const auto window = static_cast<float>(window_);
  calm_rounds_ = static_cast<std::uint8_t>(queue_is_empty ? std::min(calm_rounds_ + 1, most_calm) : 0);
  const float hurried = std::ldexp(step(), calm_rounds_ - patient_rounds);
  // A step that a buffer has no room for would cost others their frames too.
  const float most = window * std::min(ratio(gauge_.room(), gauge_.lowest()), 1.0F) / 4;
  resize(window + std::max(step(), std::min(hurried, most)));
}

// A short delay with no loss may be a longer route.
void CongestionWindow::stop_yielding(Duration standing) {
  const bool excused = !lost_while_wary_ && standing - gauge_.lowest() < longest_excuse;
  wary_rounds_ = rounds_of_wariness;
  strikes_ = 0;
  starting_ = excused;
  if (excused) {
    gauge_.excuse(standing);
    resize(static_cast<float>(std::max(before_yielding_, frame_size_)));
  } else if (!rivalry_.seems_alone()) {
    rivalry_.suspect(std::max(top_speed_, speed_of(8 * frame_size_, standing)));
  }
}

// What waits in a rival's queue is not in the peer's buffer, so there is no ceiling.
void CongestionWindow::hold_share(std::uint32_t before, Duration standing, Instant now) {
  if (standing == QueueGauge::unknown) return;
  // So near, a queue that goes away was our own kind's, and they have paused for a lull.
  if (standing < Lull::far && standing - gauge_.lowest() < least_target()) {
    rivalry_ = {};
    return;
  }
  const float claim = rivalry_.claim({.window = static_cast<float>(before),
                                      .frame_size = static_cast<float>(frame_size_),
                                      .round_trip = standing,
                                      .congested = round_.lost || round_.marks != 0},
                                     now);
  const bool contested = round_.used && claim > static_cast<float>(window_);
  rivalry_.end_round(contested);
  if (!contested) return;
  window_ = static_cast<std::uint32_t>(std::min(claim, largest));
  if (deep_enough_to_sound()) strikes_ = 0;
}

// A frame's own time on a slow link looks like a queue, and no pause shortens it.
bool CongestionWindow::deep_enough_to_sound() const {
  const Duration queue = last_standing_ - gauge_.lowest();
  const float speed = std::max(rivalry_.link_speed(), speed_of(window_, last_standing_));
  return queue > longest_excuse || speed_of(5 * frame_size_ / 2, queue) < speed;
}

bool CongestionWindow::wants_sounding() const {
  if (rivalry_.contested()) return true;
  return last_standing_ >= Lull::far && last_standing_ - gauge_.lowest() > target() / 2;
}

// A longer pause could empty the queue, and the rest of it would not show.
Duration CongestionWindow::sound(Instant now) {
  const Duration length = std::max(last_standing_ - gauge_.lowest(), least_target());
  if (starting_ || !deep_enough_to_sound()) return length;
  const float allowed = speed_of(window_, last_standing_);
  rivalry_.sound(speed_ == 0 ? allowed : std::min(allowed, 1.3F * speed_), length, now);
  return length;
}

void CongestionWindow::take_sounding(Duration round_trip, Instant now) {
  const std::optional<float> share = rivalry_.sample(round_trip, gauge_.lowest(), now);
  if (!share) return;
  // A delay that our pause did nothing to shorten may be no queue at all.
  if (std::abs(*share) < negligible_share) gauge_.excuse(round_trip);
  // The next false alarm must not claim what we had before the crowd came.
  if (*share > Rivalry::alone) top_speed_ = speed_of(window_, std::max(last_standing_, round_trip));
}

}  // namespace sluice::dataplane
