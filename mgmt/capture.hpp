// Copies the frames of a daemon's rails for `sluice capture`. The management thread owns it.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <string>

#include "hw/driver.hpp"
#include "ipc/capture_ring.hpp"
#include "ipc/segment.hpp"

namespace sluice::mgmt {

// It must outlive the threads that poll its taps.
class Capture {
 public:
  // Call it for every queue before the first `start`. While nobody captures, a tap costs a load a burst.
  std::unique_ptr<hw::Driver> tap(std::unique_ptr<hw::Driver> queue);

  // Returns the reply's text. Throws Error if a capture is running.
  std::string start();
  [[nodiscard]] int memory() const { return segment_.descriptor(); }
  void stop();

 private:
  std::deque<std::atomic<ipc::CaptureRing*>> outlets_;  // null while nobody captures
  std::string names_;
  ipc::Segment segment_;  // never unmapped, since a polling thread may still be writing after `stop`
  bool running_ = false;
};

}  // namespace sluice::mgmt
