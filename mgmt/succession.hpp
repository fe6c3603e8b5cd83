// How a new daemon takes over from a running one. The management thread of each owns its end.
//
//   successor                          predecessor
//   Request::Kind::takeover      ->
//                                <-    Reply; Terms, with the listening socket and the rails' sockets
//   opens what it can
//   begin                        ->    pauses, and closes the devices that cannot be shared
//                                <-    Estate, with the clients' descriptors
//   opens the rest, rebuilds
//   ready                        ->
//                                <-    yours; exits
//
// The successor sends no frame and writes to no ring before `yours`, and the predecessor none after it. So
// the predecessor can carry on after any failure, and no frame number is used twice.
#pragma once

#include <sys/types.h>

#include <span>
#include <string>
#include <vector>

#include "ipc/unix_socket.hpp"
#include "mgmt/estate.hpp"

namespace sluice::mgmt {

template <class Document>
struct Parcel {
  Document document;
  std::vector<Fd> descriptors;
};

// The other daemon. Every call waits, and throws Error if that goes, or is still silent at the deadline.
class Counterpart {
 public:
  enum class Word : std::uint64_t { begin = 1, ready, yours };

  Counterpart(ipc::UnixSocket socket, std::string role)
      : socket_(std::move(socket)), role_(std::move(role)) {}

  // Asks the daemon at that path for its terms, which are then to be received.
  static Counterpart call_predecessor(const std::string& path);

  void allow(Duration patience) { deadline_ = Clock::now() + patience; }
  [[nodiscard]] Instant deadline() const { return deadline_; }
  [[nodiscard]] int descriptor() const { return socket_.descriptor(); }
  [[nodiscard]] pid_t pid() const { return socket_.peer().value_or(ucred{}).pid; }

  void say(Word word);
  void expect(Word word);

  template <class Document>
  void send(const Document& document, std::span<const int> descriptors) {
    send_parcel(encode(document), descriptors);
  }
  template <class Document>
  Parcel<Document> receive();

 private:
  void send_parcel(const std::string& bytes, std::span<const int> descriptors);
  void send_message(Bytes message, std::span<const int> descriptors);
  ipc::Received receive_message(MutableBytes buffer);
  template <class Message>
  ipc::Received receive_exactly(Message& message);
  void await(short events) const;
  [[noreturn]] void gone() const;

  ipc::UnixSocket socket_;
  std::string role_;
  Instant deadline_{};
};

}  // namespace sluice::mgmt
