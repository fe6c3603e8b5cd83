#include "mgmt/socket_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

#include "core/error.hpp"

namespace sluice::mgmt {
namespace {

[[noreturn]] void cannot_use(const std::string& path, int cause) {
  fail(Errc::system_failure, "cannot make the socket {}: {}; choose a place that you can write with --socket",
       path, errno_text(cause));
}

// Two daemons that start together must not both find the old socket stale. Anyone who can read the
// directory can hold its lock, so it is not waited for long.
Fd lock_directory(const std::filesystem::path& directory) {
  Fd fd(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  for (int tries = 0; tries < 200 && flock(fd.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
       ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return fd;
}

}  // namespace

SocketFile::SocketFile(std::string path, const SocketAccess& access) : path_(std::move(path)) {
  const std::filesystem::path directory = std::filesystem::absolute(path_).parent_path();
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (error) cannot_use(path_, error.value());
  if (faccessat(AT_FDCWD, directory.c_str(), W_OK, AT_EACCESS) != 0) cannot_use(path_, errno);

  const Fd lock = lock_directory(directory);
  clear_the_way();
  // Closed to others until it has its owner. No other thread runs yet to see this mask.
  const mode_t mask = umask(S_IRWXG | S_IRWXO);
  socket_ = ipc::UnixSocket::listen(ipc::SocketName::path(path_));
  umask(mask);
  try {
    grant(access);
  } catch (const Error&) {
    unlink(path_.c_str());
    throw;
  }
  owned_ = true;
}

SocketFile::SocketFile(std::string path, const SocketAccess& access, ipc::UnixSocket inherited)
    : path_(std::move(path)), socket_(std::move(inherited)) {
  // A change would outlast a takeover that fails.
  if (lstat(path_.c_str(), &made_) != 0) cannot_use(path_, errno);
  const mode_t mode = made_.st_mode & ACCESSPERMS;
  if (access.owner.value_or(made_.st_uid) != made_.st_uid ||
      access.group.value_or(made_.st_gid) != made_.st_gid || access.mode != mode) {
    fail(Errc::invalid_argument,
         "a takeover cannot change the socket's owner and mode, {}:{} and {:04o}; give those, or chown and "
         "chmod {} first",
         made_.st_uid, made_.st_gid, mode, path_);
  }
}

void SocketFile::grant(const SocketAccess& access) {
  if (lstat(path_.c_str(), &made_) != 0) cannot_use(path_, errno);
  const uid_t owner = access.owner.value_or(made_.st_uid);
  const gid_t group = access.group.value_or(made_.st_gid);
  if (lchown(path_.c_str(), owner, group) != 0 ||
      fchmodat(AT_FDCWD, path_.c_str(), access.mode, AT_SYMLINK_NOFOLLOW) != 0) {
    fail(Errc::system_failure,
         "cannot give {} to {}:{} with mode {:04o}: {}; start sluiced as root, or change --socket-owner",
         path_, owner, group, access.mode, errno_text());
  }
}

// The name may have been removed, and taken by another daemon.
SocketFile::~SocketFile() {
  struct stat found {};
  if (owned_ && lstat(path_.c_str(), &found) == 0 && found.st_dev == made_.st_dev &&
      found.st_ino == made_.st_ino) {
    unlink(path_.c_str());
  }
}

void SocketFile::clear_the_way() const {
  struct stat found {};
  if (lstat(path_.c_str(), &found) != 0) return;
  if (!S_ISSOCK(found.st_mode)) {
    fail(Errc::invalid_argument, "{} exists and is not a socket; remove it, or choose another with --socket",
         path_);
  }
  if (ipc::UnixSocket::connect(ipc::SocketName::path(path_)) || errno != ECONNREFUSED) {
    fail(Errc::name_in_use, "a daemon already listens on {}; stop it, or choose another with --socket",
         path_);
  }
  if (unlink(path_.c_str()) != 0) cannot_use(path_, errno);
}

}  // namespace sluice::mgmt
