// Handles that an endpoint gives out. Each belongs to one thread at a time and must not outlive it.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "sluice/export.hpp"
#include "sluice/status.hpp"

namespace sluice {

namespace client {
class Session;
}

// An operation under way. Once it has completed, in any way, its buffer is the caller's again.
// Destroying it earlier abandons the operation, and that too frees the buffer at once.
class [[nodiscard]] SLUICE_API Request {
 public:
  Request() = default;
  Request(Request&& other) noexcept
      : session_(std::exchange(other.session_, nullptr)), ticket_(other.ticket_), status_(other.status_) {}
  Request& operator=(Request&& other) noexcept {
    if (this == &other) return *this;
    if (session_ != nullptr) abandon();
    session_ = std::exchange(other.session_, nullptr);
    ticket_ = other.ticket_;
    status_ = other.status_;
    return *this;
  }
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;
  ~Request() {
    if (session_ != nullptr) abandon();
  }

  // Polls, then sleeps, until the operation completes. It may be asked again.
  Status wait() {
    if (session_ != nullptr) finish_by(never);
    return status_;
  }

  // Nothing if the operation is still under way at `limit`; it then goes on.
  std::optional<Status> wait_until(Deadline limit) {
    if (session_ != nullptr && !finish_by(limit)) return std::nullopt;
    return status_;
  }

  // Makes progress once, without blocking.
  std::optional<Status> test() { return wait_until(Deadline::min()); }

  // A send or receive completes with Errc::cancelled if it has not been matched, and as usual if it has.
  void cancel();

 private:
  friend class Endpoint;

  void follow(client::Session& session, Ticket ticket);
  bool finish_by(Deadline limit);
  void abandon() noexcept;

  client::Session* session_ = nullptr;  // null once status_ is final
  Ticket ticket_{};
  Status status_;
};

// A message that Endpoint::claim took out of matching. Hand it to receive, post_receive or discard.
struct Message {
  enum class Id : std::uint64_t {};

  Id id{};
  Status status;
};

}  // namespace sluice
