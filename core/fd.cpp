#include "core/fd.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <mutex>
#include <vector>

namespace sluice {
namespace {

class Registry {
 public:
  // Never destroyed: descriptors are still closed from static destructors.
  static Registry& instance() {
    static auto* const registry = new Registry;
    return *registry;
  }

  void mark(int fd, bool owned) {
    const auto index = static_cast<std::size_t>(fd);
    const std::scoped_lock lock(mutex_);
    if (index >= owned_.size()) owned_.resize(2 * index + 1);
    owned_[index] = owned;
  }

  [[nodiscard]] std::uint32_t generation() const { return generation_; }

 private:
  Registry() {
    pthread_atfork([] { instance().mutex_.lock(); }, [] { instance().mutex_.unlock(); },
                   [] { instance().disown_in_child(); });
  }

  // The numbers stay taken, because the child's copies of their owners may yet close them.
  void disown_in_child() {
    const int placeholder = open("/", O_PATH | O_CLOEXEC);
    for (std::size_t fd = 0; fd < owned_.size(); ++fd) {
      if (owned_[fd]) dup3(placeholder, static_cast<int>(fd), O_CLOEXEC);
    }
    close(placeholder);
    ++generation_;
    mutex_.unlock();
  }

  std::mutex mutex_;
  std::vector<bool> owned_;
  std::uint32_t generation_ = 0;
};

}  // namespace

Fd::Fd(int fd) : fd_(fd < 0 ? -1 : fd) {
  if (fd_ >= 0) Registry::instance().mark(fd_, true);
}

Fd::~Fd() {
  if (fd_ < 0) return;
  Registry::instance().mark(fd_, false);
  close(fd_);
}

std::uint32_t fork_generation() { return Registry::instance().generation(); }

std::size_t descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

}  // namespace sluice
