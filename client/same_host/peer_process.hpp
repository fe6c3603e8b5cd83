// The process at the other end of a channel, as a target of cross-memory attach. One thread at a time.
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <cstdint>
#include <string>

#include "client/same_host/format.hpp"
#include "core/fd.hpp"

namespace sluice::client::same_host {

class PeerProcess {
 public:
  PeerProcess() = default;
  PeerProcess(const PeerProcess&) = delete;
  PeerProcess& operator=(const PeerProcess&) = delete;
  PeerProcess(PeerProcess&&) = delete;
  PeerProcess& operator=(PeerProcess&&) = delete;
  ~PeerProcess();

  // The channel's socket, which must outlast all other calls.
  void watch(const ipc::UnixSocket& socket) { socket_ = &socket; }
  void identify(const Greeting& greeting);

  // Whether copies are worth trying. The first call after `identify` finds out.
  [[nodiscard]] bool attachable();

  // True if all of `local` was copied. Each first checks that the pid is still the peer's.
  [[nodiscard]] bool read(const iovec& local, const iovec* remote);
  [[nodiscard]] bool write(const iovec& local, const iovec* remote);

  // The regular file with this inode, that it has open as `descriptor`. Empty, with errno set, where /proc
  // does not give it. Unlike attach, this needs no right to trace the process.
  [[nodiscard]] Fd reopen(int descriptor, std::uint64_t inode) const;

  // The same for the memfd with this label.
  [[nodiscard]] Fd find_memfd(const std::string& label) const;

  // It has died, closed the channel, or become another program.
  [[nodiscard]] bool gone() const;

  // Every thread is stopped by a signal or a debugger, and so none is inside a copy.
  [[nodiscard]] bool stopped() const;

 private:
  enum class Access : std::uint8_t { none, untried, granted };

  // Empty if /proc does not show it.
  [[nodiscard]] std::string descriptor_folder() const;
  [[nodiscard]] bool holds_cookie() const;
  [[nodiscard]] bool still_the_peer() const { return !gone() && (pidfd_ || holds_cookie()); }
  bool copied(ssize_t result, std::size_t wanted);
  void deny(std::string_view why);

  const ipc::UnixSocket* socket_ = nullptr;
  Greeting greeting_;
  pid_t pid_ = 0;
  Fd pidfd_;
  Access access_ = Access::none;
};

}  // namespace sluice::client::same_host
