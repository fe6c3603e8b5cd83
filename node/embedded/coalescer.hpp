// Decides when records that are committed between two polls should leave, and when they should wait for
// company. Whatever waits leaves at the next poll.
#pragma once

#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

#include "core/channel.hpp"
#include "core/slot_table.hpp"
#include "core/time.hpp"

namespace sluice::node {

class Coalescer {
 public:
  explicit Coalescer(Instant (*clock)()) : clock_(clock) {}

  // Counts a record. True if the caller should send now, and then call `sent`.
  [[nodiscard]] bool add(ChannelId channel, std::size_t size) {
    ++records_;
    ++held_;
    held_bytes_ += size;
    if (channel != channel_ && switch_to(channel)) return !expects_burst();
    // The clock is read ever more rarely in a run of records.
    return held_bytes_ + size > enough_ || (std::has_single_bit(held_) && clock_() - since_ > close * held_);
  }

  // Counts a record that waits for the next one, whenever that leaves.
  void hold(std::size_t size) { held_bytes_ += size; }

  [[nodiscard]] bool holding() const { return held_bytes_ != 0; }

  void sent() {
    if (held_bytes_ >= first_run / 2) enough_ = full_run;
    held_ = held_bytes_ = 0;
    since_ = clock_();
  }

  void polled(Instant now) {
    held_bytes_ = 0;
    if (records_ == 0) return;
    bursts_ = records_ >= burst_records && channel_ == burst_channel_ ? bursts_ + 1 : 0;
    burst_channel_ = std::exchange(channel_, {});
    records_ = held_ = 0;
    enough_ = first_run;
    since_ = now;
    ++pass_;
  }

 private:
  // Records that follow each other more closely than this wait. It is about what a frame of their own costs.
  static constexpr Duration close = std::chrono::microseconds(4);
  // Records leave when another like the last would take them past this: at first as much as is worth its
  // system call, so that the receiver can start, and then nearly what one call can carry.
  static constexpr std::size_t first_run = 36 << 10;
  static constexpr std::size_t full_run = 60 << 10;

  static constexpr std::uint64_t burst_records = 8;
  static constexpr std::uint64_t bursts_to_trust = 2;
  static constexpr Duration burst_gap = std::chrono::microseconds(100);

  // Whether this is the channel's first record since the last poll.
  bool switch_to(ChannelId channel) {
    channel_ = channel;
    if (index_of(channel) >= pass_of_.size()) pass_of_.resize(index_of(channel) + 1);
    return std::exchange(pass_of_[index_of(channel)], pass_) != pass_;
  }

  // A first record leaves at once, unless its channel has just carried one burst after another.
  bool expects_burst() {
    if (bursts_ < bursts_to_trust || channel_ != burst_channel_) return false;
    const Instant now = clock_();
    return now - std::exchange(since_, now) < burst_gap;
  }

  Instant (*clock_)();
  ChannelId channel_{};        // of the last record
  std::uint64_t records_ = 0;  // since the last poll
  std::uint64_t held_ = 0;
  std::uint64_t held_bytes_ = 0;
  std::size_t enough_ = first_run;
  Instant since_{};
  ChannelId burst_channel_{};
  std::uint64_t bursts_ = 0;
  std::uint64_t pass_ = 1;
  std::vector<std::uint64_t> pass_of_;  // by channel: the pass after which it last had a record
};

}  // namespace sluice::node
