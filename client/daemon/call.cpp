#include "client/daemon/call.hpp"

#include <poll.h>

#include <thread>
#include <vector>

#include "client/daemon/daemon_route.hpp"
#include "core/error.hpp"

namespace sluice::client {
namespace {

static_assert(std::string_view(default_socket) == ipc::default_daemon_socket);

// A starting daemon takes its socket before it opens its rails, which can be slow.
constexpr std::chrono::seconds patience{30};

// For conditions that no descriptor reports.
void pause_briefly() { std::this_thread::sleep_for(std::chrono::milliseconds(1)); }

std::string_view remedy(int cause) {
  return cause == EACCES ? "ask for access to that socket and its directory"
                         : "start sluiced, or give the path of its socket";
}

}  // namespace

DaemonCall::DaemonCall(std::string socket) : path_(std::move(socket)) {
  const auto name = ipc::SocketName::path(path_);
  const Instant deadline = Clock::now() + patience;
  while (true) {
    ipc::UnixSocket connected = ipc::UnixSocket::connect(name);
    const int cause = errno;
    if (connected) {
      socket_ = std::move(connected);
      return;
    }
    if (cause != EAGAIN || Clock::now() >= deadline) {
      fail(Errc::daemon_lost, "no daemon answers at {}: {}; {}", path_, errno_text(cause), remedy(cause));
    }
    pause_briefly();
  }
}

DaemonCall::Answer DaemonCall::ask(const ipc::Request& request, std::span<const int> descriptors) {
  if (!socket_) fail(Errc::daemon_lost, "the daemon at {} was left", path_);
  if (overdue_) fail(Errc::timed_out, "the daemon at {} left an earlier request unanswered", path_);
  const Instant deadline = Clock::now() + patience;
  // Any other failure shows below, where the daemon may have left its reason.
  while (socket_.send(std::as_bytes(std::span(&request, 1)), descriptors) == ipc::Io::again) {
    await(POLLOUT, deadline);
    pause_briefly();
  }
  await(POLLIN, deadline);

  std::vector<std::byte> buffer(
      request.kind == ipc::Request::Kind::status ? sizeof(ipc::Reply) + ipc::max_reply_text : 4096);
  ipc::Received received = socket_.receive(buffer);
  if (received.result == ipc::Io::truncated) {
    fail(Errc::limit_exceeded, "cannot take the reply of the daemon at {}; raise `ulimit -n`", path_);
  }
  Bytes bytes = Bytes(buffer).first(received.size);
  Answer answer;
  if (received.result != ipc::Io::done || !take(bytes, answer.reply)) {
    fail(Errc::daemon_lost, "the daemon at {} hung up; see its log", path_);
  }
  answer.text.assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (answer.reply.error != Errc::ok) {
    fail(untrusted_cause(answer.reply.error), "the daemon at {} refused: {}", path_, answer.text);
  }
  answer.descriptor = std::move(received.descriptors[0]);
  return answer;
}

void DaemonCall::await(short events, Instant deadline) {
  pollfd wait{socket_.descriptor(), events, 0};
  for (Instant now = Clock::now(); now < deadline; now = Clock::now()) {
    const timespec limit = to_timespec(deadline - now);
    if (ppoll(&wait, 1, &limit, nullptr) > 0) return;
  }
  overdue_ = true;
  fail(Errc::timed_out, "the daemon at {} did not answer in {} s; check that it is not stopped", path_,
       patience.count());
}

bool daemon_answers(const std::string& socket) {
  return ipc::UnixSocket::connect(ipc::SocketName::path(socket)) || errno == EAGAIN;
}

std::string query_status(const std::string& socket) {
  DaemonCall call(socket);
  std::string text;
  while (true) {
    const std::string piece = call.ask({.size = text.size()}).text;
    text += piece;
    if (piece.size() < ipc::max_reply_text) return text;
  }
}

}  // namespace sluice::client
