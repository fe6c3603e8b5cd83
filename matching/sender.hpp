// The sending half of the eager and rendezvous protocols.
#pragma once

#include "matching/state.hpp"
#include "sluice/options.hpp"

namespace sluice::matching {

class Sender {
 public:
  explicit Sender(State& state) : state_(state) {}

  // Writes a whole message to the peer's channel. False if there is no room. The payload is on the host.
  template <class Payload>
  [[gnu::always_inline]] static bool write_message(Remote& peer, Tag tag, const Payload& payload, Lane lane,
                                                   const std::optional<std::uint64_t>& immediate) {
    const bool again = tag == peer.sent.tag && immediate.value_or(0) == peer.sent.immediate;
    const std::size_t size = (again ? sizeof(RecordHeader) : prefix_size(immediate)) + payload.size();
    Way& way = *peer.out.way;
    std::byte* room = way.route->reserve(peer.out.channel, size);
    if (room == nullptr) return false;
    if (again) {
      room = write_header(room, raw(RecordKind::again), size, lane, immediate);
    } else {
      room = write_prefix(room, raw(RecordKind::message), size, tag, lane, immediate);
      peer.sent = {tag, immediate.value_or(0)};
    }
    copy({room, payload.size()}, ConstBuffer(payload), payload.size());
    way.route->commit(peer.out.channel, size);
    --peer.allowance;
    ++way.traffic.messages_sent;
    way.traffic.bytes_sent += payload.size();
    return true;
  }

  // In these two, the peer is live and has a channel.
  void start(Operation& send, Remote& peer);
  Errc try_send(Remote& peer, Tag tag, const ConstBuffer& message, const SendOptions& options);

  // Gives the peers that waited for room their turn. Returns the work done.
  std::size_t unblock();

  void cancel(Operation& send);
  // Ends a send at once, and tells the peer if it had heard of it.
  void abort(Operation& send, Errc cause);

  void push_failed(Ticket ticket);

  // False if the peer broke the protocol.
  bool on(Remote& peer, const record::Pull& pull);
  bool on(Remote& peer, const record::Done& done);
  bool on(Remote& peer, const record::Throttle& throttle);

 private:
  static std::size_t prefix_size(const std::optional<std::uint64_t>& immediate) {
    return sizeof(RecordHeader) + sizeof(Tag) + (immediate ? sizeof *immediate : 0);
  }

  static std::byte* write_header(std::byte* to, std::uint8_t kind_and_flags, std::size_t size, Lane lane,
                                 const std::optional<std::uint64_t>& immediate) {
    if (immediate) kind_and_flags |= record_flag::immediate;
    return store(to, RecordHeader{kind_and_flags, lane, static_cast<std::uint16_t>(size)});
  }

  static std::byte* write_prefix(std::byte* to, std::uint8_t kind_and_flags, std::size_t size, Tag tag,
                                 Lane lane, const std::optional<std::uint64_t>& immediate) {
    to = store(write_header(to, kind_and_flags, size, lane, immediate), tag);
    return immediate ? store(to, *immediate) : to;
  }

  static bool may_send(const Remote& peer) { return peer.allowance != 0; }

  // Each is false if there is no room.
  bool transmit(Operation& send, Remote& peer);
  static bool announce(Operation& send, Remote& peer, std::size_t head, bool receipt);

  [[nodiscard]] Operation* announced(const Remote& peer, Ticket ticket) const;
  void finish(Operation& send, Errc error, bool may_have_taken_effect);

  State& state_;
  std::size_t copied_bytes_ = 0;
};

}  // namespace sluice::matching
