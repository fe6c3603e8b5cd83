// The socket on which an endpoint awaits its host's other endpoints. An opener sends before it has been
// accepted, so the door lets in only as many as there is room for: the rest find it shut, and use the
// engine. One thread at a time.
#pragma once

#include <cstddef>

#include "ipc/unix_socket.hpp"

namespace sluice::client::same_host {

class Door {
 public:
  // Arrivals show in `epoll` with zero as their data, edge-triggered. Throws Error.
  Door(const ipc::SocketName& name, const Fd& epoll, std::size_t room);

  // How many more may come, those who wait already included. Those are never turned away.
  void set_room(std::size_t room);

  // As UnixSocket::accept.
  ipc::UnixSocket accept();

 private:
  void open(std::size_t room);

  ipc::SocketName name_;
  const Fd& epoll_;
  ipc::UnixSocket listener_;  // empty once it is shut and nobody waits
  bool shut_ = false;
};

}  // namespace sluice::client::same_host
