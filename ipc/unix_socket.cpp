#include "ipc/unix_socket.hpp"

#include <fcntl.h>

#include <cerrno>
#include <cstring>

#include "core/error.hpp"

namespace sluice::ipc {
namespace {

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr int socket_type = SOCK_SEQPACKET | socket_flags;
constexpr std::size_t name_offset = offsetof(sockaddr_un, sun_path);

struct alignas(cmsghdr) DescriptorSpace {
  std::array<std::byte, CMSG_SPACE(max_passed_descriptors * sizeof(int))> bytes{};
};

void take_descriptors(msghdr& header, Received& received) {
  std::size_t count = 0;
  for (cmsghdr* part = CMSG_FIRSTHDR(&header); part != nullptr; part = CMSG_NXTHDR(&header, part)) {
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
    Bytes numbers(reinterpret_cast<const std::byte*>(CMSG_DATA(part)), part->cmsg_len - CMSG_LEN(0));
    for (int number = -1; take(numbers, number);) {
      Fd fd(number);
      if (count < max_passed_descriptors) received.descriptors[count++] = std::move(fd);
    }
  }
}

ssize_t receive_now(int socket, msghdr& header, int flags) {
  const ssize_t size = recvmsg(socket, &header, flags | MSG_DONTWAIT);
  // A peer that closed with messages unread causes this error once, ahead of what it had sent.
  return size < 0 && errno == ECONNRESET ? recvmsg(socket, &header, flags | MSG_DONTWAIT) : size;
}

struct Glance {
  ssize_t size = 0;  // as from recv, of one byte at most
  bool descriptors = false;
};

Glance glance(int socket, int flags = MSG_PEEK) {
  std::byte first{};
  iovec piece{&first, sizeof first};
  msghdr header{.msg_iov = &piece, .msg_iovlen = 1};
  const ssize_t size = receive_now(socket, header, flags);
  return {size, (header.msg_flags & MSG_CTRUNC) != 0};
}

}  // namespace

SocketName SocketName::path(std::string_view path) { return {path, 0}; }
SocketName SocketName::abstract(std::string_view name) { return {name, 1}; }

// Either kind has one zero byte: a path after it, an abstract name before.
SocketName::SocketName(std::string_view name, std::size_t offset)
    : length_(static_cast<socklen_t>(name_offset + name.size() + 1)) {
  constexpr std::size_t longest = sizeof address_.sun_path - 1;
  if (name.empty() || name.size() > longest || name.find('\0') != std::string_view::npos) {
    fail(Errc::invalid_argument, "'{}' cannot name a socket: use 1 to {} characters", name, longest);
  }
  address_.sun_family = AF_UNIX;
  name.copy(&address_.sun_path[offset], name.size());
}

std::string SocketName::text() const {
  const std::size_t size = length_ - name_offset - 1;
  if (address_.sun_path[0] != '\0') return {&address_.sun_path[0], size};
  return '@' + std::string(&address_.sun_path[1], size);
}

UnixSocket UnixSocket::listen(const SocketName& name, int backlog) {
  Fd fd(socket(AF_UNIX, socket_type, 0));
  if (!fd || bind(fd.get(), name.address(), name.length()) != 0 || ::listen(fd.get(), backlog) != 0) {
    const int cause = errno;
    fail_system("listen on " + name.text(), cause);
  }
  return UnixSocket(std::move(fd));
}

std::pair<UnixSocket, UnixSocket> UnixSocket::pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, socket_type, 0, ends.data()) != 0) fail_system("create a socket pair");
  return {UnixSocket(Fd(ends[0])), UnixSocket(Fd(ends[1]))};
}

UnixSocket UnixSocket::connect(const SocketName& name) {
  Fd fd(socket(AF_UNIX, socket_type, 0));
  if (fd && ::connect(fd.get(), name.address(), name.length()) != 0) {
    const int cause = errno;
    fd = {};
    errno = cause;
  }
  return UnixSocket(std::move(fd));
}

UnixSocket UnixSocket::accept() const {
  return UnixSocket(Fd(accept4(fd_.get(), nullptr, nullptr, socket_flags)));
}

Io UnixSocket::send(Bytes message, std::span<const int> descriptors) const {
  if (message.empty() || descriptors.size() > max_passed_descriptors) {
    errno = EINVAL;
    return Io::failed;
  }
  iovec piece{const_cast<std::byte*>(message.data()), message.size()};  // NOLINT(*-const-cast)
  msghdr header{.msg_iov = &piece, .msg_iovlen = 1};
  DescriptorSpace space;
  if (!descriptors.empty()) {
    header.msg_control = space.bytes.data();
    header.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
    const cmsghdr part{CMSG_LEN(descriptors.size_bytes()), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(space.bytes.data(), &part, sizeof part);
    std::memcpy(&space.bytes[CMSG_LEN(0)], descriptors.data(), descriptors.size_bytes());
  }
  if (sendmsg(fd_.get(), &header, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0) return Io::done;
  if (errno == EAGAIN || errno == ETOOMANYREFS || errno == ENOBUFS) return Io::again;
  return errno == EPIPE || errno == ECONNRESET || errno == ENOTCONN ? Io::closed : Io::failed;
}

Received UnixSocket::receive(MutableBytes buffer) const { return receive(buffer, 0); }
Received UnixSocket::peek(MutableBytes buffer) const { return receive(buffer, MSG_PEEK); }

Received UnixSocket::receive(MutableBytes buffer, int flags) const {
  iovec piece{buffer.data(), buffer.size()};
  DescriptorSpace space;
  msghdr header{
      .msg_iov = &piece, .msg_iovlen = 1, .msg_control = &space, .msg_controllen = sizeof space.bytes};
  const ssize_t size = receive_now(fd_.get(), header, flags | MSG_CMSG_CLOEXEC);
  if (size < 0) return {.result = errno == EAGAIN ? Io::again : Io::failed};

  Received received{.result = size == 0 ? Io::closed : Io::done, .size = static_cast<std::size_t>(size)};
  take_descriptors(header, received);
  if ((header.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) != 0) received.result = Io::truncated;
  return received;
}

void UnixSocket::skip() const { glance(fd_.get(), 0); }

bool UnixSocket::descriptors_are_next() const { return glance(fd_.get()).descriptors; }

void UnixSocket::leave_to_exit() const { fcntl(fd_.get(), F_DUPFD_CLOEXEC, 0); }

void UnixSocket::ring_doorbell() const {
  const std::byte chime{};
  ::send(fd_.get(), &chime, sizeof chime, MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool UnixSocket::clear_doorbell() const {
  constexpr int most_at_once = 16;
  for (int count = 0; count < most_at_once; ++count) {
    const auto [size, descriptors] = glance(fd_.get());
    if (size <= 0 || descriptors) return size < 0 && errno == EAGAIN;
    skip();
  }
  return true;
}

std::optional<ucred> UnixSocket::peer() const {
  ucred credentials{};
  socklen_t size = sizeof credentials;
  if (getsockopt(fd_.get(), SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) return std::nullopt;
  return credentials;
}

}  // namespace sluice::ipc
