// A set of descriptors that is waited on as one (epoll). One thread at a time.
#pragma once

#include <sys/epoll.h>

#include <array>
#include <cstdint>
#include <span>

#include "core/fd.hpp"
#include "core/time.hpp"

namespace sluice::ipc {

class Watcher {
 public:
  static constexpr std::size_t most_ready = 64;  // from one `wait`

  Watcher();  // throws Error

  // False, with errno set, when the kernel has no room.
  [[nodiscard]] bool add(int descriptor, std::uint64_t key);
  void remove(int descriptor);

  // Some of those that are readable, each with its key in `data.u64`. Good until the next call.
  std::span<const epoll_event> wait(Duration limit);

  // Readable while any member is.
  [[nodiscard]] int descriptor() const { return epoll_.get(); }

 private:
  Fd epoll_;
  std::array<epoll_event, most_ready> ready_{};
};

}  // namespace sluice::ipc
