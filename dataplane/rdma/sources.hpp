// The sending ends: a pair on each path of a connection that has had a large push. The engine's thread owns
// them.
//
// A push that goes by RDMA is out of the frames' queues, and its `sent` counts what has been offered.
// Whatever goes wrong, the remedy is to close the pair. The connection's other pairs take over its pieces;
// with none, the pushes are queued for frames again from their first piece not placed.
#pragma once

#include <absl/container/node_hash_map.h>

#include <vector>

#include "dataplane/rdma/end.hpp"
#include "dataplane/tx/transmitter.hpp"

namespace sluice::dataplane::rdma {

// Connections and pushes are named by index.
class Sources {
 public:
  Sources(State& state, Devices& devices, Recovery& recovery, Transmitter& tx)
      : state_(state), devices_(devices), recovery_(recovery), tx_(tx) {}

  // Of a push. The first is for one that is not yet queued, and returns whether it is taken.
  bool take(std::uint32_t index);
  void release(std::uint32_t index);
  void forget(std::uint32_t connection) { senders_.erase(connection); }
  void fall_back();

  // These may call listeners.
  void hear(std::uint32_t connection, const chunk::Pair& answer);
  void handle(Label label, hw::RdmaEvent::Kind kind, const Note* note);  // null unless the event is one

  // Invites, offers and asks. Returns the work done.
  std::size_t transmit(Instant now);
  [[nodiscard]] Instant next_deadline() const { return due_.empty() ? next_check_ : Instant{}; }

 private:
  struct Stretch {
    PushId push{};
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
  };

  struct Piece : Stretch {
    std::unique_ptr<hw::Registration> memory;
  };

  struct Source : End<Piece> {
    enum class Phase : std::uint8_t { closed, wanted, inviting, ready, failed, resting };
    using End::End;

    Phase phase = Phase::closed;
    std::uint8_t invitations = 0;
    std::uint8_t failures = 0;   // since a piece was last placed
    std::uint32_t revoking = 0;  // pieces that have ended, but still hold memory
    std::uint64_t ended_at_check = 0;
    Instant check_at = never;
  };
  using Phase = Source::Phase;

  // One connection's. It has nothing to offer unless it is ready.
  struct Sender {
    explicit Sender(std::uint32_t index) : connection(index) {}

    [[nodiscard]] bool ready() const;
    [[nodiscard]] bool busy() const;
    [[nodiscard]] bool has_offers() const { return !again.empty() || !waiting.empty(); }

    std::uint32_t connection;
    bool due = false;
    std::list<Source> sources;
    std::vector<Stretch> again;         // pieces of pairs that closed, which go first
    IndexList<&Push::in_pair> waiting;  // pushes with bytes to offer, which take turns
  };

  [[nodiscard]] bool usable(std::uint32_t path) const {
    return state_.paths.at(path).up() && devices_.on_path(path) != nullptr;
  }
  void make_due(Sender& sender);
  void check_after(Source& source, Instant time);

  void want_pairs(Sender& sender);
  void serve(Sender& sender, Instant now);
  void prepare(Sender& sender, Source& source, Instant now);
  void check(Sender& sender, Source& source, Instant now);
  void invite(Sender& sender, Source& source, Instant now);
  void close(Sender& sender, Source& source, Phase next);

  void adopt_pushes(std::uint32_t connection);
  [[nodiscard]] Source* quickest(Sender& sender) const;
  [[nodiscard]] Stretch next_stretch(const Sender& sender) const;
  void pass(Sender& sender, std::uint64_t size);
  bool offer_next(Sender& sender);
  void settle(Sender& sender, Source& source, std::uint64_t placed);
  void give_back(Sender& sender, std::uint32_t index);

  State& state_;
  Devices& devices_;
  Recovery& recovery_;
  Transmitter& tx_;
  absl::node_hash_map<std::uint32_t, Sender> senders_;
  std::vector<std::uint32_t> due_;
  Instant next_check_ = never;
  std::uint64_t last_serial_ = 0;
  std::uint32_t pairs_made_ = 0;
};

}  // namespace sluice::dataplane::rdma
