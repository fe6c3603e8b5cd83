// A path's congestion window. It is set once a round trip, from what that round showed:
//  - delay above a small target, and ECN marks, shrink it in proportion;
//  - loss gives up only what stands in a queue, so random loss costs nothing, unless it is heavy;
//  - a queue that stays when we back off is somebody else's, and we yield to it only half of the link.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/time.hpp"
#include "dataplane/wire/queue_gauge.hpp"
#include "dataplane/wire/rivalry.hpp"

namespace sluice::dataplane {

class CongestionWindow {
 public:
  // What one acknowledgement said.
  struct Feedback {
    std::uint32_t bytes = 0;
    std::uint32_t frames = 0;
    std::uint32_t marks = 0;
    Duration round_trip = QueueGauge::unknown;  // less the time that the peer held the acknowledgement
    Duration host_lag{};                        // of both ends together
    std::uint64_t largest = 0;
    std::uint64_t next_number = 0;
  };

  CongestionWindow() = default;
  // `receive_bytes` is what the peer's rail can hold between polls; more would only be dropped there.
  CongestionWindow(std::uint32_t frame_size, std::uint32_t receive_bytes);

  [[nodiscard]] std::uint32_t bytes() const { return window_; }
  [[nodiscard]] std::uint32_t receive_bytes() const { return receive_bytes_; }
  [[nodiscard]] std::uint32_t in_flight() const { return in_flight_; }
  [[nodiscard]] bool open() const { return in_flight_ < window_; }
  // A few small records may pass when bulk has used the window up.
  [[nodiscard]] bool open_to_small() const { return in_flight_ < window_ + frame_size_ + small_allowance; }
  // Loans are for long runs of frames, and a loss makes one dear.
  [[nodiscard]] bool suits_loans() const {
    return open() && window_ >= initial && loss_rate_ < negligible_loss;
  }
  // A window that is smaller than a jumbo frame would hear from the network too seldom. And where a buffer
  // overflows, a larger window must risk more frames, or shares drift apart.
  [[nodiscard]] std::uint32_t largest_frame() const {
    return std::max(loss_rate_ < negligible_loss ? window_ : window_ / 8, ordinary_frame);
  }
  // What the pacer should let through in a round trip.
  [[nodiscard]] float paced_bytes() const;

  [[nodiscard]] Duration lowest_round_trip() const { return gauge_.lowest(); }
  // In bytes a nanosecond, as measured; zero until it has been.
  [[nodiscard]] float speed() const { return speed_; }
  void forget_speed() { speed_ = top_speed_ = 0; }

  // Returns whether the sender will soon be waiting for an acknowledgement of this frame.
  bool sent(std::uint32_t bytes, Instant now) {
    if (in_flight_ == 0 && round_.bytes == 0) round_.began = now;
    in_flight_ += bytes;
    round_.used = round_.used || in_flight_ >= window_ / 2;
    unasked_ += bytes;
    if (open() && (unasked_ < window_ / 4 || !round_.used)) return false;
    unasked_ = 0;
    return true;
  }

  [[nodiscard]] bool busy() const { return in_flight_ >= 2 * frame_size_; }
  void lull_began() { gauge_.lull_began(); }
  [[nodiscard]] const Rivalry& rivalry() const { return rivalry_; }
  [[nodiscard]] bool wants_sounding() const;
  // Begins a sounding, and returns how long to pause for it.
  Duration sound(Instant now);
  // The pacer has kept a frame waiting, so the window is in use though little may be in flight.
  void held_back() { round_.used = true; }
  // For a frame whose fate says nothing about congestion.
  void withdraw(std::uint32_t bytes) { in_flight_ -= bytes; }
  void lost(std::uint32_t bytes, std::uint64_t number);
  // Call it after `lost` for the losses that the acknowledgement showed.
  void acknowledged(const Feedback& feedback, Instant now);
  // The path has failed, and all that was in flight is sent elsewhere.
  void restart() { *this = CongestionWindow(frame_size_, receive_bytes_); }

 private:
  static constexpr std::uint32_t initial = 128 << 10;
  static constexpr std::uint32_t small_allowance = 6 << 10;
  static constexpr std::uint32_t ordinary_frame = 1472;
  static constexpr float negligible_loss = 0.0005F;

  struct Round {
    std::uint64_t end = 0;  // it is over once this frame is acknowledged
    Instant began{};
    std::uint32_t bytes = 0;
    std::uint32_t frames = 0;
    std::uint32_t marks = 0;
    bool used = false;  // a window that the sender does not use proves nothing
    bool lost = false;  // a frame that was sent since the last cut
  };

  // The round carried enough to have built a queue.
  [[nodiscard]] bool loaded() const { return round_.used || round_.bytes >= initial / 2; }
  [[nodiscard]] Duration least_target() const;
  [[nodiscard]] Duration target() const;
  [[nodiscard]] float ceiling() const;
  void resize(float bytes);
  void cut(float kept, std::uint64_t next_number);

  void end_round(const Feedback& feedback, Instant now);
  void measure_speed(Instant now);
  void keep_queue_short(Duration standing, const Feedback& feedback);
  // These two return the part of the window to keep.
  float answer_delay(Duration standing, Duration unloaded);
  [[nodiscard]] float answer_loss(Duration standing, Duration unloaded) const;
  [[nodiscard]] float step() const;
  void grow(bool queue_is_empty);
  void stop_yielding(Duration standing);
  void hold_share(std::uint32_t before, Duration standing, Instant now);
  [[nodiscard]] bool deep_enough_to_sound() const;
  void take_sounding(Duration round_trip, Instant now);

  std::uint32_t frame_size_ = 0;
  std::uint32_t receive_bytes_ = 0;
  std::uint32_t window_ = 0;
  std::uint32_t in_flight_ = 0;
  std::uint32_t unasked_ = 0;          // sent since an acknowledgement was last asked for
  std::uint32_t before_yielding_ = 0;  // the window when the present run of strikes began
  float speed_ = 0;
  float top_speed_ = 0;
  float loss_rate_ = 0;
  float marked_share_ = 1;
  std::uint16_t wary_rounds_ = 0;  // left in which a queue that will not drain is taken for a rival's
  std::uint8_t strikes_ = 0;       // rounds in which backing off did not shorten the queue
  std::uint8_t calm_rounds_ = 0;   // in a row, with no queue to speak of
  bool lost_while_wary_ = false;
  bool starting_ = true;      // doubling each round
  std::uint64_t cut_at_ = 0;  // frames sent before this one cannot cause another cut
  Duration last_standing_{};
  Round round_;
  QueueGauge gauge_;
  Rivalry rivalry_;
};

}  // namespace sluice::dataplane
