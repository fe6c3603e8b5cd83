// Unix sequenced-packet sockets, which carry set-up messages, descriptors and doorbells, and whose
// hang-up tells of a process's death. No call blocks or raises SIGPIPE. One thread at a time, except
// that any thread may ring the doorbell.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "core/bytes.hpp"
#include "core/fd.hpp"

namespace sluice::ipc {

class SocketName {
 public:
  // Both throw Error if the name is empty or too long.
  static SocketName path(std::string_view path);
  static SocketName abstract(std::string_view name);  // per network namespace; goes with its socket

  [[nodiscard]] std::string text() const;  // an abstract name starts with '@'
  [[nodiscard]] const sockaddr* address() const { return reinterpret_cast<const sockaddr*>(&address_); }
  [[nodiscard]] socklen_t length() const { return length_; }

 private:
  SocketName(std::string_view name, std::size_t offset);

  sockaddr_un address_{};
  socklen_t length_ = 0;
};

enum class Io : std::uint8_t {
  done,
  again,      // nothing to receive, or no room to send (or too many descriptors in flight) for now
  closed,     // by the other side, and all that it sent has been received
  truncated,  // the message was too long, or its descriptors too many for `Received` or for this process
  failed,     // errno says why
};

inline constexpr std::size_t max_passed_descriptors = 4;

struct Received {
  Io result = Io::failed;
  std::size_t size = 0;
  std::array<Fd, max_passed_descriptors> descriptors;  // in the order sent; the rest are empty
};

class UnixSocket {
 public:
  // These throw Error. `listen` does not replace a file that is in the way, and leaves its own behind.
  static UnixSocket listen(const SocketName& name, int backlog = SOMAXCONN);
  static std::pair<UnixSocket, UnixSocket> pair();

  // Succeeds without waiting to be accepted. Otherwise the result is empty and errno says why:
  // ECONNREFUSED or ENOENT when nobody listens, EAGAIN when the listener's backlog is full.
  static UnixSocket connect(const SocketName& name);

  UnixSocket() = default;
  explicit UnixSocket(Fd fd) : fd_(std::move(fd)) {}

  // Empty, with errno set, when nobody waits (EAGAIN) or there is no descriptor to spare (EMFILE).
  [[nodiscard]] UnixSocket accept() const;

  // One whole message, which must not be empty, or nothing.
  [[nodiscard]] Io send(Bytes message, std::span<const int> descriptors = {}) const;
  [[nodiscard]] Received receive(MutableBytes buffer) const;
  // Leaves the message queued, with its descriptors, so that it outlasts a shortage of them.
  [[nodiscard]] Received peek(MutableBytes buffer) const;

  // Drops the next message. Peek first: if it holds the last copy of a descriptor, this waits for the close.
  void skip() const;
  [[nodiscard]] bool descriptors_are_next() const;

  // Makes the other end readable with a one-byte message. A full queue is readable already.
  void ring_doorbell() const;
  // Discards a bounded number of messages. False once the other side has closed, or sent descriptors, which
  // stay queued.
  [[nodiscard]] bool clear_doorbell() const;

  // Keeps it open until the process ends. Only then does the kernel not linger over descriptors queued in it.
  void leave_to_exit() const;

  // Who connected or listened, as this process's namespaces see them: the pid is 0 if they cannot.
  [[nodiscard]] std::optional<ucred> peer() const;

  [[nodiscard]] int descriptor() const { return fd_.get(); }
  explicit operator bool() const { return static_cast<bool>(fd_); }

 private:
  [[nodiscard]] Received receive(MutableBytes buffer, int flags) const;

  Fd fd_;
};

}  // namespace sluice::ipc
