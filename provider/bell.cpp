#include "provider/bell.hpp"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <system_error>

namespace sluice::provider {

Deadline deadline_of(int timeout) { return timeout < 0 ? never : after(std::chrono::milliseconds(timeout)); }

Descriptor::Descriptor(int number) : number_(number) {
  if (number < 0) throw std::system_error(errno, std::generic_category(), "cannot open a wait object");
}

Descriptor::~Descriptor() { close(number_); }

void Descriptor::sleep(Deadline limit) const {
  int timeout = -1;
  if (limit != never) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(limit - Deadline::clock::now());
    timeout = std::max(static_cast<int>(left.count()), 0);
  }
  pollfd watched{number_, POLLIN, 0};
  poll(&watched, 1, timeout);
}

Bell::Bell() : Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

void Bell::ring() const { eventfd_write(get(), 1); }

void Bell::silence() const {
  eventfd_t rings = 0;
  eventfd_read(get(), &rings);
}

DescriptorSet::DescriptorSet() : Descriptor(epoll_create1(EPOLL_CLOEXEC)) {}

void DescriptorSet::add(int member) const {
  epoll_event event{.events = EPOLLIN};
  if (epoll_ctl(get(), EPOLL_CTL_ADD, member, &event) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot add to a wait object");
  }
}

void DescriptorSet::remove(int member) const { epoll_ctl(get(), EPOLL_CTL_DEL, member, nullptr); }

int describe_wait_object(const Descriptor& descriptor, int command, void* answer) {
  if (command != FI_GETWAIT && command != FI_GETWAITOBJ) return -FI_ENOSYS;
  if (answer == nullptr) return -FI_EINVAL;
  if (command == FI_GETWAIT) {
    *static_cast<int*>(answer) = descriptor.get();
  } else {
    *static_cast<fi_wait_obj*>(answer) = FI_WAIT_FD;
  }
  return 0;
}

}  // namespace sluice::provider
