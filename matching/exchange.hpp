// Tagged messages and one-sided operations over a set of routes: an endpoint without its threads and its
// clock. The caller holds the endpoint's lock, and polls the routes itself.
#pragma once

#include <array>
#include <optional>

#include "matching/inlet.hpp"

namespace sluice::matching {

class Exchange {
 public:
  explicit Exchange(const Config& config) : state_(config) {}

  // Make each route with its inlet as listener, and then add it. Routes are tried in WayKind's order.
  Inlet& inlet(WayKind kind) { return inlets_[raw(kind)]; }
  void add_route(WayKind kind, Route& route, Stager* stager = nullptr);
  std::array<Way, way_count>& ways() { return state_.ways; }

  Peer connect_self(const Locator& own) { return peers_.meet_self(own).handle; }
  Peer connect(const Locator& locator) { return peers_.meet(locator).handle; }
  void disconnect(Peer handle);
  [[nodiscard]] std::string carrier(Peer handle) const;

  // Sends a message whole if nothing stands in the way. If not, use one of the two below.
  [[gnu::always_inline]] bool send_directly(Peer handle, Tag tag, const ConstBuffer& message,
                                            const SendOptions& options) {
    Remote* const peer = state_.peers.find(handle);
    return peer != nullptr && message.size() < peer->direct_below && peer->allowance != 0 &&
           message.contiguous() &&
           Sender::write_message(*peer, tag, Bytes(message.data(), message.size()), options.lane,
                                 options.immediate);
  }
  Ticket send(Report report, Context context, Peer handle, Tag tag, const ConstBuffer& message,
              const SendOptions& options);
  Errc try_send(Peer handle, Tag tag, const ConstBuffer& message, const SendOptions& options);

  // The same as `receive` for a completion, but the usual one is left bare.
  [[gnu::always_inline]] Ticket post_receive(Context context, Peer source, const Filter& filter,
                                             const Buffer& buffer, Deadline deadline) {
    Remote* const peer = state_.peers.find(source);
    const bool live = peer != nullptr ? peer->phase == Remote::Phase::live : source == any_peer;
    if (!live || halted_ != Errc::ok || deadline != never || buffer.size() > always_eager) [[unlikely]] {
      return receive(Report::completion, context, source, filter, buffer, deadline);
    }
    if (Arrival* const found = find_unexpected(peer, filter)) return receiver_.take(context, buffer, *found);
    const auto [ticket, bare] = state_.bare_receives.emplace();
    bare.context = context;
    bare.target = fresh_copy(buffer);
    post(bare, peer, filter);
    return Ticket{raw(ticket) | bare_ticket};
  }
  Ticket receive(Report report, Context context, Peer source, const Filter& filter, const Buffer& buffer,
                 Deadline deadline);
  Ticket receive(Report report, Context context, Message::Id id, const Buffer& buffer);

  // The message that a receive would match, or with no id, the error that it would end with.
  std::optional<Message> probe(Peer source, const Filter& filter);
  void claim(Message::Id id) { receiver_.claim(state_.arrivals[id]); }
  void discard(Message::Id id);

  bool expose(Key key, const Exposure& region, std::optional<Backing> backing,
              std::shared_ptr<void> pinned = {}) {
    return one_sided_.expose(key, region, std::move(backing), std::move(pinned));
  }
  void withdraw(Key key) { one_sided_.withdraw(key); }
  // Call this before the routes go.
  void withdraw_all() { one_sided_.withdraw_all(); }

  // As Origin::begin_at_once. `step` is the whole operation, and gets its key and offset here.
  Errc access_at_once(rma::Owner owner, rma::Step& step, const Target& target, const AccessOptions& options) {
    Remote* const peer = state_.peers.find(target.peer);
    if (peer == nullptr || peer->track == nullptr || peer->ending) [[unlikely]] {
      if (const Errc error = reach(peer); error != Errc::ok) return error;
    }
    if (!rma::well_formed(step)) return Errc::invalid_argument;
    if (!rma::is_plain(target, options) ||
        (options.deadline != never && owner.kind != rma::Owner::Kind::nobody))
      return Errc::would_block;
    step.key = target.key;
    step.offset = target.offset;
    const Errc result = one_sided_.origin().begin_at_once(one_sided_.track(*peer), step, owner, options);
    if (result == Errc::ok) ++peer->out.way->traffic.accesses;
    return result;
  }
  Ticket access(Report report, Context context, const rma::Step& whole, const Target& target,
                const AccessOptions& options);
  Ticket flush(Report report, Context context, Peer handle, Deadline deadline);
  void fence(Peer handle);

  void cancel(Ticket ticket);
  // For Report::request. The status once the operation has ended, after which the ticket is void.
  bool collect(Ticket ticket, Status& status) {
    const Operation& operation = state_.operations[ticket];
    if (operation.stage != Operation::Stage::done) return false;
    status = operation.status;
    state_.operations.erase(ticket);
    return true;
  }
  void abandon(Ticket ticket);

  CompletionRing& completions() { return state_.completions; }
  Status& complete_send(Context context) { return state_.complete(Completion::Kind::send, context); }
  [[nodiscard]] std::uint64_t events() const { return state_.events; }

  // Whether there is more to do than to take small messages as they come.
  [[nodiscard]] bool has_lasting_work() const { return state_.operations.size() != 0 || one_sided_.used(); }

  // Call this after polling the routes. Returns the work done.
  std::size_t advance() {
    std::size_t work = 0;
    if (!state_.blocked.empty()) work += sender_.unblock();
    if (receiver_.starved()) work += receiver_.retry();
    work += one_sided_.advance();
    return work + peers_.settle();
  }
  // Deadlines and other slow business. Call it about once a millisecond, and at `next_deadline`.
  // `waiting` says that the application is making calls or asleep for news, and not computing.
  void tend(Instant now, bool waiting);
  [[nodiscard]] Instant next_deadline() const;

  // Fails every operation, now and later, and leaves every peer. Keep polling until `settled`.
  void close();
  // The same, at once, when the engine has gone.
  void halt(Errc cause);
  [[nodiscard]] Errc halted() const { return halted_; }
  [[nodiscard]] bool settled() const { return peers_.count() == 0; }
  [[nodiscard]] Errc drain_error() const { return state_.drain_error; }

  void report(Statistics& statistics) const;

 private:
  // No route announces a message this short, unless it is synchronous or its receiver is full.
  static constexpr std::size_t always_eager = 4 << 10;
  // Set in the ticket of a bare receive, and in no index.
  static constexpr std::uint64_t bare_ticket = std::uint64_t{1} << 31U;

  // In these three, a null peer is any.
  static Wanted wanted(const Remote* peer, const Filter& filter) {
    // Field by field: the caller has only just stored them, and one wide load would have to wait for that.
    return {peer == nullptr ? no_index : peer->index(), {filter.tag, filter.mask, filter.lane}};
  }
  [[gnu::always_inline]] Arrival* find_unexpected(const Remote* peer, const Filter& filter) {
    return state_.unexpected.empty() ? nullptr
                                     : static_cast<Arrival*>(state_.unexpected.find(wanted(peer, filter)));
  }
  [[gnu::always_inline]] void post(Receive& receive, Remote* peer, const Filter& filter) {
    state_.posted.add(receive, wanted(peer, filter));
    if (peer != nullptr) peers_.watch(*peer);
  }

  [[nodiscard]] Errc refusal(const Remote* peer) const;
  // Why nothing can be sent to the peer, if so.
  Errc reach(Remote* peer);
  void note_access(Ticket ticket, rma::AccessId access);
  void abort(Operation& operation, Errc cause);
  void abort_open_receives(Errc cause);

  State state_;
  Errc halted_ = Errc::ok;
  Throttle throttle_{state_};
  Sender sender_{state_};
  Receiver receiver_{state_, throttle_};
  OneSided one_sided_{state_};
  Peers peers_{state_, sender_, receiver_, one_sided_};
  std::array<Inlet, way_count> inlets_{{{state_, state_.ways[0], peers_, sender_, receiver_, one_sided_},
                                        {state_, state_.ways[1], peers_, sender_, receiver_, one_sided_},
                                        {state_, state_.ways[2], peers_, sender_, receiver_, one_sided_}}};
};

}  // namespace sluice::matching
