// A flag that makes a descriptor readable (eventfd). Any thread.
#pragma once

#include <sys/eventfd.h>

#include "core/error.hpp"
#include "core/fd.hpp"

namespace sluice {

class Signal {
 public:
  Signal() : fd_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
    if (!fd_) fail_system("make an eventfd");
  }

  void raise() const { eventfd_write(fd_.get(), 1); }
  void lower() const {
    eventfd_t count = 0;
    eventfd_read(fd_.get(), &count);
  }

  [[nodiscard]] int descriptor() const { return fd_.get(); }

 private:
  Fd fd_;
};

}  // namespace sluice
