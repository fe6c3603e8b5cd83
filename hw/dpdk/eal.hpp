// DPDK's process-wide environment (EAL), started so that the host program does not notice it.
#pragma once

#include <mutex>
#include <string>

namespace sluice::hw::dpdk {

// DPDK's control calls are not thread-safe, so make them while holding one of these. The first starts the
// EAL, which then lasts as long as the process. Throws Error.
class Control {
 public:
  Control();

  // The first error that DPDK has logged on this thread since the last call, or else the text of `error`.
  [[nodiscard]] static std::string complaint(int error);

 private:
  std::unique_lock<std::mutex> lock_;
};

}  // namespace sluice::hw::dpdk
