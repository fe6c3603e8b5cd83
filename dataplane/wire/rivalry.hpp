// How far a path yields to traffic that keeps a queue whatever we do, as TCP does: down to about half of the
// link, and no further.
//
// The link's speed is found by *sounding*. While we pause, the queue shortens by what we would have sent, so
// the round trip falls by our share of the pause. All of our kind pause together, and so claim one half
// between them. Where there are many rivals half is too much, and their losses hold the claim to that of a
// few TCP flows.
#pragma once

#include <cstdint>
#include <optional>

#include "core/time.hpp"

namespace sluice::dataplane {

// Speeds are in bytes a nanosecond.
class Rivalry {
 public:
  // With a larger share than this, there is no rival to speak of.
  static constexpr float alone = 0.8F;

  struct Round {
    float window = 0;
    float frame_size = 0;
    Duration round_trip{};
    bool congested = false;  // it had a loss or a mark
  };

  [[nodiscard]] bool active() const { return rounds_left_ != 0; }
  // The last round's window was held up against the queue.
  [[nodiscard]] bool contested() const { return contested_; }
  [[nodiscard]] float link_speed() const { return link_speed_; }
  [[nodiscard]] bool seems_alone() const { return seemed_alone_; }
  [[nodiscard]] bool sounding() const { return paused_at_ != never; }

  // There are other signs of a rival, on a link that carries at least `speed`.
  void suspect(float speed);
  // The least window for the next round.
  float claim(const Round& round, Instant now);
  void end_round(bool contested);

  // We have been sending at `speed`, and now pause for `length`.
  void sound(float speed, Duration length, Instant now);
  // Returns our share of the link when the sample ends a sounding that showed it.
  std::optional<float> sample(Duration round_trip, Duration lowest, Instant now);

 private:
  [[nodiscard]] float grown(const Round& round, Instant now) const;
  void learn(float share);

  Instant lost_at_{};
  Instant paused_at_ = never;  // never between soundings
  float peak_ = 0;             // the window at the last loss
  float link_speed_ = 0;
  float paused_speed_ = 0;
  float pause_ns_ = 0;
  float before_ns_ = 0;  // the queue when the pause began
  float latest_ns_ = 0;  // and as last sampled
  std::uint16_t rounds_left_ = 0;
  std::uint8_t samples_after_ = 0;
  bool contested_ = false;
  bool seemed_alone_ = false;  // at the last sounding
};

}  // namespace sluice::dataplane
