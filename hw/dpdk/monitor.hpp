// Watches a started port's link and counters from a thread of its own. Reading them from a NIC takes hundreds
// of slow register reads, or a word with its firmware, which a polling thread must not wait for.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <thread>

#include "hw/driver.hpp"

namespace sluice::hw::dpdk {

class Monitor {
 public:
  // It becomes the writer of `counters`. With `watch_link`, it first gives the link a moment to come up.
  Monitor(std::uint16_t port, std::string name, bool watch_link, RailCounters& counters);
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;
  ~Monitor();

  [[nodiscard]] std::uint32_t megabits_per_second() const { return megabits_per_second_; }  // at the start

 private:
  void await_link();
  void note_link(bool up);
  void watch(const std::stop_token& stop, bool watch_link);

  std::uint16_t port_;
  std::string name_;
  RailCounters& counters_;
  std::uint32_t megabits_per_second_ = 0;
  std::atomic<bool> lost_{false};  // set by DPDK's interrupt thread; relaxed, as it guards no data
  std::jthread thread_;
};

}  // namespace sluice::hw::dpdk
