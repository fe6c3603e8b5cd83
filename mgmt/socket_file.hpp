// The daemon's listening socket, and its name in the file system.
#pragma once

#include <sys/stat.h>

#include <string>

#include "ipc/unix_socket.hpp"

namespace sluice::mgmt {

class SocketFile {
 public:
  // Makes the directory if need be, and replaces a socket that nobody listens on. Throws Error if a daemon
  // does, or if any other kind of file is in the way.
  explicit SocketFile(std::string path);
  SocketFile(const SocketFile&) = delete;
  SocketFile& operator=(const SocketFile&) = delete;
  SocketFile(SocketFile&&) = delete;
  SocketFile& operator=(SocketFile&&) = delete;
  ~SocketFile();

  [[nodiscard]] const ipc::UnixSocket& socket() const { return socket_; }

 private:
  void clear_the_way() const;

  std::string path_;
  ipc::UnixSocket socket_;
  struct stat made_ {};
};

}  // namespace sluice::mgmt
