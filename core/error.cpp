#include "core/error.hpp"

#include <system_error>

namespace sluice {

std::string errno_text(int number) { return std::generic_category().message(number); }

void fail_system(std::string_view action, int number) {
  fail(Errc::system_failure, "cannot {}: {}", action, errno_text(number));
}

std::string_view describe(Errc error) noexcept {
  switch (error) {
    case Errc::ok:
      return "success";
    case Errc::truncated:
      return "the message is longer than the receive buffer";
    case Errc::cancelled:
      return "cancelled";
    case Errc::timed_out:
      return "the deadline passed";
    case Errc::would_block:
      return "no room to send yet";
    case Errc::abandoned_by_peer:
      return "the peer abandoned the transfer";
    case Errc::peer_closed:
      return "the peer closed";
    case Errc::peer_died:
      return "the peer died or restarted";
    case Errc::peer_unreachable:
      return "the peer did not answer within the timeout";
    case Errc::peer_refused:
      return "no endpoint there accepts this address";
    case Errc::unknown_peer:
      return "the peer is not known to this endpoint";
    case Errc::too_many_unexpected:
      return "too many messages are waiting unreceived";
    case Errc::protocol_violation:
      return "the other side broke the protocol";
    case Errc::daemon_lost:
      return "the daemon has gone";
    case Errc::endpoint_closed:
      return "the endpoint is closed";
    case Errc::name_not_found:
      return "nothing is published under that name";
    case Errc::name_in_use:
      return "the name is already published";
    case Errc::wrong_token:
      return "the token is wrong";
    case Errc::limit_exceeded:
      return "a limit was exceeded";
    case Errc::invalid_argument:
      return "invalid argument";
    case Errc::system_failure:
      return "a system call failed";
    case Errc::wrong_key:
      return "the peer has no region with this key";
    case Errc::access_denied:
      return "the region does not grant the right to this operation";
    case Errc::out_of_range:
      return "the operation reaches outside the region";
    case Errc::misaligned:
      return "an atomic's target is not aligned to the size of its type";
    case Errc::region_closed:
      return "the region was closed during the operation";
    case Errc::key_in_use:
      return "another region of this endpoint has that key";
    case Errc::key_mismatch:
      return "the two nodes do not have the same cluster key";
    case Errc::device_failure:
      return "GPU memory could not be read or written; the log of the process that owns it says why";
  }
  return "unknown error";
}

}  // namespace sluice
