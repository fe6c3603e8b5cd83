// The tables that an endpoint's parts share, and how an operation begins and ends.
#pragma once

#include <array>
#include <cstdint>
#include <deque>

#include "core/timer_heap.hpp"
#include "matching/completion_ring.hpp"
#include "matching/remote.hpp"

namespace sluice::matching {

struct Config {
  std::size_t unexpected_bytes = 0;
  std::size_t unexpected_messages = 0;
  Duration timeout = default_timeout;
  std::uint32_t first_generation = 0;  // of ids; tests start it just below the wrap
};

enum class WayKind : std::uint8_t { self, same_host, engine };
inline constexpr std::size_t way_count = 3;

struct State {
  explicit State(const Config& settings) : config(settings) {}

  Operation& begin(Completion::Kind kind, Report report, Context context) {
    const auto [ticket, operation] = operations.emplace();
    operation.kind = kind;
    operation.report = report;
    operation.ticket = ticket;
    operation.context = context;
    return operation;
  }

  void set_deadline(Operation& operation, Deadline deadline) {
    if (deadline == never) return;
    operation.timed = true;
    deadlines.no_later_than(index_of(operation.ticket), deadline);
  }

  // Ends an operation that is out of matching and has no open sink or push. The caller fills in all of
  // the status that it returns, and does not use the operation again.
  [[gnu::always_inline]] Status& end(Operation& operation) {
    ++events;
    if (operation.timed) deadlines.cancel(index_of(operation.ticket));
    if (operation.report == Report::request) {
      operation.stage = Operation::Stage::done;
      operation.OfPeer::unlink();
      return operation.status;
    }
    Status& status =
        operation.report == Report::completion ? completions.push(operation.kind, operation.context) : unread;
    operations.erase_value(operation);
    return status;
  }

  // Reports a send or receive that ended as it began, and so never had an operation.
  [[gnu::always_inline]] Status& complete(Completion::Kind kind, Context context) {
    ++events;
    return completions.push(kind, context);
  }

  // As `end`, with the status that the operation has gathered.
  void end(Operation& operation, Errc error, bool may_have_taken_effect = false);

  // The earliest posted receive that the peer's message matches, or null.
  [[gnu::always_inline]] Posting* find_posted(const Remote& peer, Lane lane, Tag tag) {
    return posted.find(peer.index(), lane, tag, [this](Posting& passed) { enlist(passed); });
  }
  // Brings every peer's `posted` up to date.
  void index_posted() {
    posted.index_all([this](Posting& passed) { enlist(passed); });
  }
  // A posted receive joins its source's list only once it is indexed, which spares those that match in order.
  void enlist(Posting& posting) {
    if (posting.source() != no_index)
      peers.at(posting.source()).posted.push_back(static_cast<Receive&>(posting));
  }

  // Sends a control record, now or as soon as there is room.
  template <class Record>
  void reply(Remote& peer, const Record& record) {
    std::array<std::byte, sizeof(RecordHeader) + sizeof record> bytes;
    store_record(bytes.data(), record);
    reply_bytes(peer, bytes);
  }
  void reply_bytes(Remote& peer, Bytes bytes);

  // The peer has something to send, and is tried at each poll.
  void block(Remote& peer) {
    peer.direct_below = 0;
    if (peer.alone()) blocked.push_back(peer);
  }

  // Once a peer has gone and its messages too, its slot is freed, but not for a while.
  void retire_if_spent(Remote& peer);

  Config config;
  Instant now{};             // as of the last `tend`
  std::uint64_t events = 0;  // counts whatever a sleeper might be waiting for
  Errc drain_error = Errc::ok;
  std::array<Way, way_count> ways;

  List<Remote> blocked;
  SlotTable<Peer, Remote> peers{config.first_generation};
  absl::flat_hash_map<EndpointId, Peer> peer_by_id;
  std::deque<Peer> retired;

  PostedQueue posted;
  UnexpectedQueue unexpected;
  SlotTable<Ticket, Receive> bare_receives{config.first_generation};
  SlotTable<Ticket, Operation> operations{config.first_generation};
  SlotTable<Message::Id, Arrival> arrivals{config.first_generation};
  std::size_t arrival_bytes = 0;
  TimerHeap deadlines;  // by operation

  CompletionRing completions;
  Status unread;
};

}  // namespace sluice::matching
