// Completion queues that can be slept on. One thread owns them.
#pragma once

#include <fcntl.h>

#include <array>
#include <span>
#include <utility>

#include "core/error.hpp"
#include "hw/verbs/port.hpp"

namespace sluice::hw::verbs {

// It outlives its queues.
class Channel {
 public:
  explicit Channel(const Port& port) : channel_(ibv_create_comp_channel(port.context())) {
    if (!channel_) fail_system("make a completion channel on " + port.name());
    fcntl(descriptor(), F_SETFL, O_NONBLOCK);
  }

  [[nodiscard]] ibv_comp_channel* get() const { return channel_.get(); }
  [[nodiscard]] int descriptor() const { return channel_->fd; }

  // Makes the descriptor unreadable again.
  void clear() const {
    ibv_cq* queue = nullptr;
    void* unused = nullptr;
    while (ibv_get_cq_event(get(), &queue, &unused) == 0) ibv_ack_cq_events(queue, 1);
  }

 private:
  Owned<ibv_comp_channel, ibv_destroy_comp_channel> channel_;
};

class Completions {
 public:
  static constexpr int burst = 64;

  // False, with errno set, if the device has no room.
  [[nodiscard]] bool open(const Channel& channel, int size) {
    queue_.reset(ibv_create_cq(channel.get()->context, size, nullptr, channel.get(), 0));
    return queue_ != nullptr;
  }

  [[nodiscard]] ibv_cq* get() const { return queue_.get(); }

  // Good until the next call of either.
  std::span<const ibv_wc> poll() {
    if (found_ == 0) fetch();
    return {entries_.data(), std::exchange(found_, 0)};
  }

  // Whether some are there already: only later ones wake the channel.
  bool arm() {
    ibv_req_notify_cq(get(), 0);
    if (found_ == 0) fetch();
    return found_ != 0;
  }

 private:
  void fetch() { found_ = std::max(ibv_poll_cq(get(), burst, entries_.data()), 0); }

  Owned<ibv_cq, ibv_destroy_cq> queue_;
  std::size_t found_ = 0;
  std::array<ibv_wc, burst> entries_{};
};

}  // namespace sluice::hw::verbs
