// A connection to a daemon's socket, for requests that wait for their reply. One thread at a time.
#pragma once

#include <span>
#include <string>

#include "ipc/daemon_protocol.hpp"
#include "ipc/unix_socket.hpp"

namespace sluice::client {

class DaemonCall {
 public:
  struct Answer {
    ipc::Reply reply;
    std::string text;
    Fd descriptor;
  };

  // Both throw Error, with the cause and the fix.
  explicit DaemonCall(std::string socket);
  Answer ask(const ipc::Request& request, std::span<const int> descriptors = {});

  [[nodiscard]] int descriptor() const { return socket_.descriptor(); }

  // The daemon takes this for the caller's death.
  void hang_up() { socket_ = {}; }

 private:
  void await(short events, Instant deadline);

  std::string path_;
  ipc::UnixSocket socket_;
  bool overdue_ = false;  // a reply is still to come, and would be taken for the next one
};

}  // namespace sluice::client
