// What a test costs one end.
#pragma once

#include <ctime>
#include <string>
#include <utility>

#include "tools/sluice/perf/protocol.hpp"

namespace sluice::perf {

// Counts from when it is made.
class CostWatch {
 public:
  CostWatch(const Meter& meter, const Endpoint& endpoint, std::string host)
      : meter_(meter), endpoint_(endpoint), host_(std::move(host)), before_(meter.read(endpoint, host_)) {}

  // For a test that starts some time after the watch was made.
  void restart_clock() { cpu_before_ = std::clock(); }

  [[nodiscard]] Cost read() const {
    const double own_seconds = static_cast<double>(std::clock() - cpu_before_) / CLOCKS_PER_SEC;
    const EngineReading now = meter_.read(endpoint_, host_);
    return {.frames = since(before_.frames, now.frames),
            .retransmitted = since(before_.retransmitted, now.retransmitted),
            .cpu_seconds = own_seconds + since(before_.daemon_seconds, now.daemon_seconds),
            .shared = endpoint_.statistics().attached ? 1U : 0U,
            .rails = now.rails};
  }

 private:
  // A daemon that was replaced meanwhile may have started again from zero.
  template <class Count>
  static Count since(Count before, Count now) {
    return now < before ? now : now - before;
  }

  const Meter& meter_;
  const Endpoint& endpoint_;
  std::string host_;
  EngineReading before_;
  std::clock_t cpu_before_ = std::clock();
};

}  // namespace sluice::perf
