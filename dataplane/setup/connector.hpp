// The handshake. Each side says Hello until it sees its own id echoed, so the same exchange serves
// when both start at once. The engine hears of a connection only after that.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <tuple>

#include "core/slot_table.hpp"
#include "core/timer_heap.hpp"
#include "dataplane/setup/gate.hpp"
#include "dataplane/setup/pairing.hpp"

namespace sluice::dataplane {

class Connector {
 public:
  Connector(Outbox& outbox, const Gate& gate);

  void handle(const ask::Connect& question, Instant now);
  void handle(const ask::Forget& question);
  void on_hello(const ControlFrame& frame, const chunk::Hello& hello, Instant now);
  void on_reset(const ControlFrame& frame, const chunk::Reset& reset, Bytes rest, Instant now);
  // A data frame came for a connection that the engine does not have.
  void on_stray(const ControlFrame& frame, ConnectionId id);

  void expire(Instant now);
  [[nodiscard]] Instant next_deadline() const {
    return std::min(attempt_timers_.next(), peering_timers_.next());
  }

  void save(HandshakerImage& image) const;
  void restore(const HandshakerImage& image, Instant now);

 private:
  // How long a Hello is remembered if nothing follows it.
  static constexpr Duration unconfirmed_lifetime = std::chrono::seconds(2);

  // What we know of a peer, whoever spoke first.
  struct Peering {
    Incarnation peer{};
    std::uint64_t serial = 0;
    std::uint64_t challenge = 0;
    ConnectionId their_id{};  // zero until a Hello has come
    std::uint64_t their_serial = 0;
    Destination at;  // where that came from
    bool confirmed = false;
    std::uint8_t detours = 0;  // how often we have asked for its last Hello by another source port
    ListLinks in_strangers{};
    Instant next_doubt{};
  };

  // The engine wants a peer, and was told of this site. Only these are repeated.
  enum class AttemptId : std::uint64_t {};
  struct Attempt {
    ask::Connect question;
    Retry retry;
  };

  using RemoteKey = std::tuple<Ipv4, std::uint16_t, ConnectionId>;
  using AttemptKey = std::tuple<Incarnation, Ipv4, std::uint16_t, EngineIndex>;

  static RemoteKey key(NetAddress remote, ConnectionId id) { return {remote.ip, remote.port, id}; }
  static AttemptKey key(Incarnation peer, Site site) {
    return {peer, site.remote.ip, site.remote.port, site.engine};
  }

  void try_again(AttemptId id, Instant now);
  void end_attempt(AttemptId id, Errc failure);
  // Zero if there is none.
  [[nodiscard]] AttemptId first_attempt(Incarnation peer) const;
  void on_wrong_peer(Incarnation wanted, Site site);
  void on_sealed_reset(ConnectionId id, const ControlFrame& frame, const chunk::Reset& reset, Bytes rest,
                       Instant now);
  void deny_incarnation(const Destination& to, const ControlFrame& frame, const chunk::Hello& hello);

  [[nodiscard]] ConnectionId find(Incarnation peer) const;
  ConnectionId add(Incarnation peer, Instant now);
  ConnectionId admit_stranger(Incarnation peer, Instant now);
  void befriend(ConnectionId id);
  void remove(ConnectionId id);
  void fail(ConnectionId id, Errc cause);
  void confirm(ConnectionId id, const chunk::Hello& hello);

  [[nodiscard]] RailIndex rail_for(const ask::Connect& question) const;
  [[nodiscard]] chunk::Hello hello_for(ConnectionId id, const Destination& to) const;
  void say_hello(ConnectionId id, const Destination& to) { outbox_.send(to, hello_for(id, to)); }
  void reset(const Destination& to, ConnectionId ours, ConnectionId theirs, Errc cause);

  Outbox& outbox_;
  const Gate& gate_;
  RailOffers offers_{};
  SlotTable<ConnectionId, Peering> peerings_;
  absl::flat_hash_map<Incarnation, ConnectionId> by_peer_;
  absl::flat_hash_map<RemoteKey, ConnectionId> by_remote_id_;  // once confirmed
  IndexList<&Peering::in_strangers> strangers_;                // unconfirmed and not asked for, oldest first
  std::size_t stranger_count_ = 0;
  TimerHeap peering_timers_;
  std::uint64_t serial_ = 0;

  SlotTable<AttemptId, Attempt> attempts_;
  absl::btree_map<AttemptKey, AttemptId> attempt_by_site_;
  TimerHeap attempt_timers_;
};

}  // namespace sluice::dataplane
