#include "ipc/watcher.hpp"

#include <limits>

#include "core/error.hpp"

namespace sluice::ipc {

Watcher::Watcher() : epoll_(epoll_create1(EPOLL_CLOEXEC)) {
  if (!epoll_) fail_system("create an epoll set");
}

bool Watcher::add(int descriptor, std::uint64_t key) {
  epoll_event interest{.events = EPOLLIN, .data = {.u64 = key}};
  return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &interest) == 0;
}

void Watcher::remove(int descriptor) { epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr); }

std::span<const epoll_event> Watcher::wait(Duration limit) {
  using std::chrono::milliseconds;
  const Duration bounded = std::clamp<Duration>(limit, {}, milliseconds(std::numeric_limits<int>::max()));
  const int count = epoll_wait(epoll_.get(), ready_.data(), static_cast<int>(ready_.size()),
                               static_cast<int>(std::chrono::ceil<milliseconds>(bounded).count()));
  return std::span(ready_).first(std::max(count, 0));
}

}  // namespace sluice::ipc
