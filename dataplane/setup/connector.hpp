// The handshake. Each side says Hello until it sees its own id echoed, so the same exchange serves
// when both start at once. The engine hears of a connection only after that.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <tuple>

#include "core/slot_table.hpp"
#include "core/timer_heap.hpp"
#include "dataplane/setup/outbox.hpp"

namespace sluice::dataplane {

class Connector {
 public:
  explicit Connector(Outbox& outbox);

  void handle(const ask::Connect& question, Instant now);
  void handle(const ask::Forget& question);
  void on_hello(const ControlFrame& frame, const chunk::Hello& hello, Instant now);
  void on_reset(const ControlFrame& frame, const chunk::Reset& reset);
  // A data frame came for a connection that the engine does not have.
  void on_stray(const ControlFrame& frame, ConnectionId id);

  void expire(Instant now);
  [[nodiscard]] Instant next_deadline() const { return timers_.next(); }

 private:
  struct Peering {
    Incarnation peer{};
    Destination at;
    std::uint64_t serial = 0;
    std::uint64_t challenge = 0;
    chunk::Hello theirs;  // its id is zero until one has come
    bool wanted = false;  // by the engine; an attempt that only the peer wants is not repeated
    bool confirmed = false;
    Retry retry;
  };
  using RemoteKey = std::tuple<Ipv4, std::uint16_t, ConnectionId>;

  static RemoteKey key(NetAddress remote, ConnectionId id) { return {remote.ip, remote.port, id}; }

  ConnectionId add(Incarnation peer, const Destination& at);
  void remove(ConnectionId id);
  void fail(ConnectionId id, Errc cause);
  void learn(ConnectionId id, const chunk::Hello& hello);
  void confirm(ConnectionId id);
  [[nodiscard]] chunk::Hello hello_for(ConnectionId id) const;
  void say_hello(ConnectionId id);
  void reset(const Destination& to, ConnectionId ours, ConnectionId theirs, Errc cause);

  Outbox& outbox_;
  SlotTable<ConnectionId, Peering> peerings_;
  absl::flat_hash_map<Incarnation, ConnectionId> by_peer_;
  absl::flat_hash_map<RemoteKey, ConnectionId> by_remote_id_;
  TimerHeap timers_;
  std::uint64_t serial_ = 0;
};

}  // namespace sluice::dataplane
