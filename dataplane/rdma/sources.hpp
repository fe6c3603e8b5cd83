// The sending ends: one pair for each connection that has had a large push. The engine's thread owns them.
//
// A push that goes by RDMA is out of the frames' queues, and its `sent` counts what has been offered.
// Whatever goes wrong, the remedy is to close the pair and queue the pushes again from their first piece not
// placed.
#pragma once

#include <absl/container/node_hash_map.h>

#include <vector>

#include "dataplane/rdma/end.hpp"
#include "dataplane/tx/transmitter.hpp"

namespace sluice::dataplane::rdma {

// Connections and pushes are named by index.
class Sources {
 public:
  Sources(State& state, Recovery& recovery, Transmitter& tx) : state_(state), recovery_(recovery), tx_(tx) {}

  // Of a push. The first is for one that is not yet queued, and returns whether it is taken.
  bool take(std::uint32_t index);
  void release(std::uint32_t index);
  void forget(std::uint32_t connection) { sources_.erase(connection); }
  void fall_back();

  // These may call listeners.
  void hear(std::uint32_t connection, const chunk::Pair& answer);
  void handle(Label label, const Note* note);  // null if the pair broke

  // Invites, offers and asks. Returns the work done.
  std::size_t transmit(Instant now);
  [[nodiscard]] Instant next_deadline() const { return due_.empty() ? next_check_ : Instant{}; }

 private:
  struct Piece {
    PushId push{};
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
    std::unique_ptr<hw::Registration> memory;
  };

  struct Source : End<Piece> {
    enum class Phase : std::uint8_t { closed, wanted, inviting, ready, failed, resting };

    Phase phase = Phase::closed;
    bool due = false;
    std::uint8_t invitations = 0;
    std::uint8_t failures = 0;  // since a piece was last placed
    std::uint64_t ended_at_check = 0;
    Instant check_at = never;
    IndexList<&Push::in_pair> waiting;  // pushes with bytes to offer, which take turns
  };
  using Phase = Source::Phase;

  // The first path that is up and has RDMA, or no_index.
  [[nodiscard]] std::uint32_t choose_path(std::uint32_t connection) const;
  [[nodiscard]] bool is_large(const Push& push, std::uint32_t path) const;
  void make_due(Source& source);
  void check_after(Source& source, Instant time);

  void serve(Source& source, Instant now);
  void check(Source& source, Instant now);
  void invite(Source& source, Instant now);
  void adopt_pushes(Source& source);
  bool offer_next(Source& source);
  void settle(Source& source, std::uint64_t placed);
  void give_back(Source& source, std::uint32_t index);
  void close(Source& source, Phase next);

  State& state_;
  Recovery& recovery_;
  Transmitter& tx_;
  absl::node_hash_map<std::uint32_t, Source> sources_;
  std::vector<std::uint32_t> due_;
  Instant next_check_ = never;
  std::uint64_t last_serial_ = 0;
  std::uint32_t pairs_made_ = 0;
};

}  // namespace sluice::dataplane::rdma
