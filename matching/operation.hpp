// A send or receive under way, and a message that waits for its receive.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "matching/posted.hpp"
#include "matching/unexpected.hpp"
#include "rma/access.hpp"
#include "sluice/request.hpp"

namespace sluice::matching {

struct Remote;

// How an operation's end is made known.
enum class Report : std::uint8_t {
  completion,
  request,  // it keeps its status until that is collected
  nothing,  // it carries the copy that try_send made
};

// The rendezvous part of an operation.
struct Transfer {
  Ticket send{};              // the other side's, for a receive
  std::uint64_t unasked = 0;  // bytes that no Pull has covered
  std::uint32_t open_sinks = 0;
  std::vector<std::uint64_t> handles;  // SinkIds or PushIds, some of them stale
  std::vector<std::byte> copy;
};

struct OfPeer : Hook {};

// All that a posted receive needs, if it is short, has no deadline and ends in a completion. Such a one is
// bare: it becomes an Operation only if a whole message does not end it.
struct Receive : Posting, OfPeer {
  Context context{};
  Buffer target;  // what is left to fill
};
static_assert(sizeof(Ticket) + sizeof(Receive) == 2 * cache_line, "with its slot's id");

struct Operation : Receive {
  Operation() { bare = false; }

  enum class Stage : std::uint8_t {
    fresh,
    queued,     // a send that waits for room
    announced,  // a send that waits for Pull and Done
    posted,     // a receive that waits for its message
    pulling,    // a receive that waits for its bytes
    accessing,  // a one-sided operation, or a flush
    done,
  };

  Stage stage = Stage::fresh;
  Report report = Report::completion;
  Completion::Kind kind = Completion::Kind::send;
  bool timed = false;
  bool synchronous = false;
  bool delivered = false;
  Lane lane{};
  Ticket ticket{};
  Remote* peer = nullptr;  // null for a receive, until it matches
  ConstBuffer source;      // what is left to send
  Status status;
  std::unique_ptr<Transfer> transfer;
  rma::AccessId access{};
};

struct Arrival : UnexpectedQueue::Entry {
  Message::Id id{};
  std::uint16_t held = 0;  // how much of the payload is here
  bool claimed = false;
  Errc error = Errc::ok;  // why a claimed message can no longer be had
  std::array<std::byte, inline_payload> small;
  std::unique_ptr<std::byte[]> large;

  [[nodiscard]] Bytes payload() const { return {large ? large.get() : small.data(), held}; }
};

}  // namespace sluice::matching
