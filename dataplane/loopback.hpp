// The rail between two ports of one engine. Few devices can send to themselves, and none need to.
#pragma once

#include <array>
#include <memory>

#include "hw/driver.hpp"

namespace sluice::dataplane {

class Loopback final : public hw::Driver {
 public:
  static constexpr std::size_t burst_frames = 16;
  static constexpr std::uint32_t window_bytes = 2 * burst_frames * hw::max_frame_size;

  Loopback() {
    info_.driver = "loopback";
    info_.frame_size = hw::max_frame_size;
  }

  // The engine never sends while it reads a burst, so one set of buffers serves both.
  std::span<const Fragment> receive() override {
    return std::span(frames_).first(std::exchange(waiting_, 0));
  }

  std::span<Fragment> reserve() override {
    if (memory_ == nullptr) {
      memory_ = std::make_unique<Memory>();
      for (std::size_t at = 0; at < burst_frames; ++at) frames_[at].data = (*memory_)[at].data();
    }
    return std::span(frames_).subspan(waiting_);
  }

  void transmit(std::size_t count) override { waiting_ += count; }
  int wait_descriptor() override { return -1; }

  [[nodiscard]] bool empty() const { return waiting_ == 0; }

 private:
  using Memory = std::array<std::array<std::byte, hw::max_frame_size>, burst_frames>;

  std::unique_ptr<Memory> memory_;
  std::array<Fragment, burst_frames> frames_{};
  std::size_t waiting_ = 0;
};

}  // namespace sluice::dataplane
