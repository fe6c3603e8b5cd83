// How operations end. Set-up throws Error; the data path returns a Status and never throws.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "sluice/export.hpp"
#include "sluice/types.hpp"

namespace sluice {

// These values cross the wire and the client rings: append, never renumber.
enum class Errc : std::uint8_t {
  ok,
  truncated,            // the message was longer than the receive buffer
  cancelled,            // by the caller
  timed_out,            // the operation's deadline passed
  would_block,          // try_send found no room
  abandoned_by_peer,    // the other side gave up a transfer that had begun
  peer_closed,          // in good order
  peer_died,            // its process ended, or its engine restarted
  peer_unreachable,     // silent for the whole timeout
  peer_refused,         // no such endpoint there, or a wrong secret
  unknown_peer,         // a handle that was disconnected, or is long gone
  too_many_unexpected,  // the receiver's limit on unreceived messages
  protocol_violation,
  daemon_lost,
  endpoint_closed,
  name_not_found,
  name_in_use,
  wrong_token,
  limit_exceeded,
  invalid_argument,
  system_failure,
  wrong_key,      // the peer has no such region
  access_denied,  // the region lacks the right
  out_of_range,
  misaligned,
  region_closed,  // in the middle of the operation
  key_in_use,
  key_mismatch,    // the other node has another cluster key, or only one of the two has any
  device_failure,  // a buffer in GPU memory could not be read or written
};
inline constexpr Errc last_errc = Errc::device_failure;

SLUICE_API std::string_view describe(Errc error) noexcept;

struct Status {
  Errc error = Errc::ok;
  // After an error: the message may have been matched, or the operation applied, wholly or in part.
  bool may_have_taken_effect = false;
  Peer peer = any_peer;  // the destination, or the source, which can be replied to
  Tag tag{};
  std::size_t size = 0;                    // the message's true length, even when truncated
  std::optional<std::uint64_t> immediate;  // see SendOptions

  [[nodiscard]] bool ok() const { return error == Errc::ok; }
};

struct Completion {
  enum class Kind : std::uint8_t {
    send,
    receive,
    departure,  // status.peer closed or died, and status.error says which; no context
    put,
    get,
    atomic,
    flush,
    notice,  // see Notice::as_completion; no context
  };

  Kind kind = Kind::send;
  Context context{};
  Status status;
};

// what() is one line that names the cause and, where there is one, the remedy.
class SLUICE_API Error : public std::runtime_error {
 public:
  Error(Errc code, const std::string& message) : std::runtime_error(message), code_(code) {}

  [[nodiscard]] Errc code() const noexcept { return code_; }

 private:
  Errc code_;
};

}  // namespace sluice
