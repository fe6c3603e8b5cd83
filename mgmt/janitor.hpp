// Closes what callers have touched, on threads of its own. The management thread owns it.
//
// A close can take as long as a caller likes. The descriptor may be a socket that lingers, a file whose
// server never answers, or many gigabytes of memory; and any of those may wait unread in the caller's socket.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <map>
#include <memory>

#include "core/time.hpp"
#include "ipc/segment.hpp"
#include "ipc/unix_socket.hpp"

namespace sluice::mgmt {

class Janitor {
 public:
  // The other end sees the hang-up at once.
  void hang_up(ipc::UnixSocket socket);
  // Each user's wait only for each other.
  void discard(uid_t user, Fd descriptor);
  void discard(uid_t user, ipc::Segment memory);

  // While these hold, take no more sockets, or no more descriptors from that user.
  [[nodiscard]] bool behind() const;
  [[nodiscard]] bool behind(uid_t user) const;
  // Descriptors that are still open.
  [[nodiscard]] std::size_t backlog() const;

  // Starts threads where they are needed. Call it after the calls above, and again at the time that it
  // returns, by when `behind` may have changed.
  Instant tend(Instant now);

 private:
  class Bin;

  Bin& bin_of(uid_t user);
  static std::shared_ptr<Bin> make_bin(std::size_t most_threads);

  // Sockets must be taken from anyone, so one whose close hangs gets a thread to itself.
  std::shared_ptr<Bin> sockets_ = make_bin(256);
  std::map<uid_t, std::shared_ptr<Bin>> by_user_;
};

}  // namespace sluice::mgmt
