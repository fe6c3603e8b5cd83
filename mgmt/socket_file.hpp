// The daemon's listening socket, and its name in the file system.
#pragma once

#include <sys/stat.h>

#include <string>

#include "ipc/unix_socket.hpp"
#include "mgmt/settings.hpp"

namespace sluice::mgmt {

class SocketFile {
 public:
  // Makes the directory if need be, and replaces a socket that nobody listens on. Throws Error if a daemon
  // does, or if any other kind of file is in the way.
  SocketFile(std::string path, const SocketAccess& access);
  // Takes on one that a predecessor made, and leaves the file to that until `own`.
  SocketFile(std::string path, const SocketAccess& access, ipc::UnixSocket inherited);
  SocketFile(const SocketFile&) = delete;
  SocketFile& operator=(const SocketFile&) = delete;
  SocketFile(SocketFile&&) = delete;
  SocketFile& operator=(SocketFile&&) = delete;
  ~SocketFile();

  [[nodiscard]] const ipc::UnixSocket& socket() const { return socket_; }
  // Whether the destructor removes the file.
  void own(bool owned) { owned_ = owned; }

 private:
  void clear_the_way() const;
  void grant(const SocketAccess& access);

  std::string path_;
  ipc::UnixSocket socket_;
  struct stat made_ {};
  bool owned_ = false;
};

}  // namespace sluice::mgmt
