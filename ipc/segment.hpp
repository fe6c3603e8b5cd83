// Memory that processes share. It has no name, so it goes with its last user, and its size is sealed, so
// no other user can make an access to it fault. Any thread may use the memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "core/bytes.hpp"
#include "core/fd.hpp"

namespace sluice::ipc {

// A forked child inherits neither the mapping nor the descriptor, and may only destroy its copy.
class Segment {
 public:
  // Zero-filled and page-aligned; a page costs memory once it is touched. `label` shows in
  // /proc/PID/maps. Throws Error.
  static Segment create(const char* label, std::size_t size);

  // Maps what another process sent, and does not keep the descriptor. Throws Error, with
  // protocol_violation unless it is a writable, size-sealed, ordinary memfd of exactly `size` bytes.
  static Segment adopt(const Fd& fd, std::size_t size);

  // The same, but keeps it, so that it can be passed on. One that is refused stays the caller's.
  static Segment keep(Fd&& fd, std::size_t size);

  Segment() = default;
  Segment(Segment&& other) noexcept { swap(other); }
  Segment& operator=(Segment&& other) noexcept {
    Segment dropped(std::move(other));
    swap(dropped);
    return *this;
  }
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  [[nodiscard]] std::byte* data() const { return bytes_.data(); }
  [[nodiscard]] std::size_t size() const { return bytes_.size(); }
  [[nodiscard]] MutableBytes bytes() const { return bytes_; }
  explicit operator bool() const { return !bytes_.empty(); }

  // For sending. The creator has it until close_descriptor, which leaves the memory mapped.
  [[nodiscard]] int descriptor() const { return fd_.get(); }
  void close_descriptor() { fd_ = {}; }

 private:
  Segment(int fd, std::size_t size);
  void swap(Segment& other) noexcept;

  MutableBytes bytes_;
  Fd fd_;
  std::uint32_t generation_ = 0;
};

}  // namespace sluice::ipc
