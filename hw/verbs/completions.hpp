// A completion queue that can be slept on. The driver's thread owns it.
#pragma once

#include <array>
#include <span>
#include <utility>

#include "hw/verbs/port.hpp"

namespace sluice::hw::verbs {

class Completions {
 public:
  static constexpr int burst = 64;

  // False, with errno set, if the device has no room.
  [[nodiscard]] bool open(const Port& port, int size) {
    queue_.reset(ibv_create_cq(port.context(), size, nullptr, port.channel(), 0));
    return queue_ != nullptr;
  }

  [[nodiscard]] ibv_cq* get() const { return queue_.get(); }

  // Good until the next call of either.
  std::span<const ibv_wc> poll() {
    if (found_ == 0) fetch();
    return {entries_.data(), std::exchange(found_, 0)};
  }

  // Whether some are there already: only later ones wake the port's channel.
  bool arm() {
    ibv_req_notify_cq(get(), 0);
    if (found_ == 0) fetch();
    return found_ != 0;
  }

 private:
  void fetch() { found_ = std::max(ibv_poll_cq(get(), burst, entries_.data()), 0); }

  Owned<ibv_cq, ibv_destroy_cq> queue_;
  std::size_t found_ = 0;
  std::array<ibv_wc, burst> entries_;
};

}  // namespace sluice::hw::verbs
