// File descriptors, and what a fork does to them.
#pragma once

#include <cstdint>
#include <utility>

namespace sluice {

// Owns a descriptor. A forked child does not inherit it, so that the child can neither take its
// parent's frames nor hide its parent's death from peers.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd);  // a negative one makes an empty Fd, and leaves errno alone
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    Fd dropped(std::move(other));
    std::swap(fd_, dropped.fd_);
    return *this;
  }
  Fd(const Fd&) = delete;
  Fd& operator=(const Fd&) = delete;
  ~Fd();

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

std::size_t descriptor_limit();  // `ulimit -n`

// Changes in the child at each fork, so that an object can tell that it is only a copy.
std::uint32_t fork_generation();

}  // namespace sluice
