#include "client/same_host/door.hpp"

#include <sys/epoll.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/log.hpp"

namespace sluice::client::same_host {
namespace {

// The kernel queues one more than it is told.
int backlog_for(std::size_t room) { return static_cast<int>(std::min<std::size_t>(room - 1, SOMAXCONN)); }

}  // namespace

Door::Door(const ipc::SocketName& name, const Fd& epoll, std::size_t room) : name_(name), epoll_(epoll) {
  open(room);
}

void Door::open(std::size_t room) {
  ipc::UnixSocket listener = ipc::UnixSocket::listen(name_, backlog_for(room));
  epoll_event event{.events = EPOLLIN | EPOLLET};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, listener.descriptor(), &event) != 0) {
    fail_system("watch for peers on this host");
  }
  listener_ = std::move(listener);
  shut_ = false;
}

void Door::set_room(std::size_t room) {
  if (room == 0) {
    if (!std::exchange(shut_, true)) shutdown(listener_.descriptor(), SHUT_RD);
  } else if (!shut_) {
    listen(listener_.descriptor(), backlog_for(room));
  } else if (!listener_) {
    try {
      open(room);
    } catch (const Error& error) {
      log::debug("new peers on this host still use the engine: {}", error.what());
    }
  }
}

ipc::UnixSocket Door::accept() {
  if (listener_) {
    ipc::UnixSocket socket = listener_.accept();
    if (socket || errno != EAGAIN || !shut_) return socket;
    listener_ = {};
  }
  errno = EAGAIN;
  return {};
}

}  // namespace sluice::client::same_host
