// Turns the first SIGINT or SIGTERM into a request to stop, so that the endpoint closes in good order.
#pragma once

#include <atomic>
#include <csignal>
#include <initializer_list>

#include "sluice/status.hpp"

namespace sluice::perf {

class StopSignal {
 public:
  static void watch() {
    struct sigaction action {};
    action.sa_handler = [](int) { flag.store(true, std::memory_order_relaxed); };
    action.sa_flags = SA_RESETHAND | SA_RESTART;
    for (const int number : {SIGINT, SIGTERM}) sigaction(number, &action, nullptr);
  }

  static bool raised() { return flag.load(std::memory_order_relaxed); }

  static void heed() {
    if (raised()) throw Error(Errc::cancelled, "stopped by a signal");
  }

 private:
  static inline std::atomic<bool> flag = false;
};

}  // namespace sluice::perf
