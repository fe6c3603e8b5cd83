// A window's operations on one member that are still under way. Endpoint::flush would wait for the
// application's operations too, and take their failures, so a window follows its own. One thread at a time.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "rma/window/group.hpp"

namespace sluice::window {

class Backlog {
 public:
  void add(Request request) {
    requests_.push_back(std::move(request));
    if (requests_.size() == limit) retire(limit / 2);
  }

  // Waits for them all, and returns the first failure since the last call.
  Status finish() {
    retire(requests_.size());
    return std::exchange(failure_, {});
  }

  void abandon() { requests_.clear(); }

 private:
  // Enough to fill a link with small operations.
  static constexpr std::size_t limit = 4096;

  void retire(std::size_t count) {
    for (std::size_t index = 0; index < count; ++index) keep_first_failure(failure_, requests_[index].wait());
    requests_.erase(requests_.begin(), requests_.begin() + static_cast<std::ptrdiff_t>(count));
  }

  std::vector<Request> requests_;
  Status failure_;
};

}  // namespace sluice::window
