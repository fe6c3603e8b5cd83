#include "mgmt/succession.hpp"

#include <poll.h>
#include <unistd.h>

#include <thread>

#include "ipc/segment.hpp"

namespace sluice::mgmt {
namespace {

// It passes the memory that holds the document. The descriptors follow, a few to a message.
struct Label {
  std::uint64_t size = 0;
  std::uint64_t descriptors = 0;
};

template <class Message>
Bytes bytes_in(const Message& message) {
  return std::as_bytes(std::span(&message, 1));
}

}  // namespace

Counterpart Counterpart::call_predecessor(const std::string& path) {
  ipc::UnixSocket socket = ipc::UnixSocket::connect(ipc::SocketName::path(path));
  if (!socket) {
    fail(Errc::daemon_lost, "there is no daemon to take over at {}: {}; start sluiced without --takeover",
         path, errno_text());
  }
  if (const std::optional<ucred> owner = socket.peer();
      !owner || (owner->uid != 0 && owner->uid != geteuid())) {
    fail(Errc::access_denied, "another user started the daemon at {}; take over as that user", path);
  }
  Counterpart predecessor(std::move(socket), "the running daemon");
  predecessor.allow(std::chrono::seconds(30));
  predecessor.send_message(
      bytes_in(ipc::Request{.kind = ipc::Request::Kind::takeover, .size = estate_version}), {});

  std::array<std::byte, 1024> buffer{};
  Bytes bytes = Bytes(buffer).first(predecessor.receive_message(buffer).size);
  ipc::Reply reply;
  require_intact(take(bytes, reply));
  if (reply.error != Errc::ok)
    fail(untrusted_cause(reply.error), "the daemon at {} refused: {}", path, to_blob(bytes));
  return predecessor;
}

void Counterpart::say(Word word) { send_message(bytes_in(word), {}); }

void Counterpart::expect(Word word) {
  Word heard{};
  receive_exactly(heard);
  if (heard != word) fail(Errc::protocol_violation, "{} spoke out of turn", role_);
}

void Counterpart::send_parcel(const std::string& bytes, std::span<const int> descriptors) {
  const ipc::Segment memory = ipc::Segment::create("sluice-estate", bytes.size());
  std::ranges::copy(from_blob(bytes), memory.data());
  const int descriptor = memory.descriptor();
  send_message(bytes_in(Label{bytes.size(), descriptors.size()}), {&descriptor, 1});
  while (!descriptors.empty()) {
    const std::uint64_t count = std::min(descriptors.size(), ipc::max_passed_descriptors);
    send_message(bytes_in(count), descriptors.first(count));
    descriptors = descriptors.subspan(count);
  }
}

template <class Document>
Parcel<Document> Counterpart::receive() {
  Label label;
  const ipc::Received head = receive_exactly(label);
  Parcel<Document> parcel;
  while (parcel.descriptors.size() < label.descriptors) {
    std::uint64_t count = 0;
    for (Fd& fd : receive_exactly(count).descriptors) {
      if (fd) parcel.descriptors.push_back(std::move(fd));
    }
  }
  parcel.document = decode<Document>(ipc::Segment::adopt(head.descriptors[0], label.size).bytes());
  return parcel;
}

template Parcel<Terms> Counterpart::receive();
template Parcel<Estate> Counterpart::receive();

void Counterpart::send_message(Bytes message, std::span<const int> descriptors) {
  for (ipc::Io result; (result = socket_.send(message, descriptors)) != ipc::Io::done;) {
    if (result != ipc::Io::again) gone();
    // Nothing tells when there are fewer descriptors in flight.
    if (errno != EAGAIN) std::this_thread::sleep_for(std::chrono::microseconds(100));
    await(POLLOUT);
  }
}

ipc::Received Counterpart::receive_message(MutableBytes buffer) {
  while (true) {
    ipc::Received received = socket_.receive(buffer);
    if (received.result == ipc::Io::done) return received;
    if (received.result == ipc::Io::truncated) {
      fail(Errc::limit_exceeded, "cannot take the descriptors of {}; raise `ulimit -n` to match", role_);
    }
    if (received.result != ipc::Io::again) gone();
    await(POLLIN);
  }
}

template <class Message>
ipc::Received Counterpart::receive_exactly(Message& message) {
  ipc::Received received = receive_message(std::as_writable_bytes(std::span(&message, 1)));
  if (received.size != sizeof message) fail(Errc::protocol_violation, "{} spoke out of turn", role_);
  return received;
}

void Counterpart::await(short events) const {
  const Instant now = Clock::now();
  if (now >= deadline_)
    fail(Errc::timed_out, "{} did not answer in time; check that it is not stopped", role_);
  pollfd wait{socket_.descriptor(), events, 0};
  const timespec limit = to_timespec(deadline_ - now);
  ppoll(&wait, 1, &limit, nullptr);
}

void Counterpart::gone() const { fail(Errc::daemon_lost, "{} hung up; see its log", role_); }

}  // namespace sluice::mgmt
