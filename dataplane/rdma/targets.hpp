// The receiving ends: one pair for each path on which the peer has invited it. The engine's thread owns them.
//
// An offer is checked as a frame of bulk is, and only the part of the sink that it names is opened to the
// pair.
#pragma once

#include <absl/container/node_hash_map.h>

#include <optional>
#include <vector>

#include "dataplane/rdma/end.hpp"
#include "dataplane/rx/delivery.hpp"
#include "dataplane/tx/transmitter.hpp"

namespace sluice::dataplane::rdma {

// Connections, paths and sinks are named by index.
class Targets {
 public:
  Targets(State& state, Devices& devices, Delivery& delivery, Transmitter& tx)
      : state_(state), devices_(devices), delivery_(delivery), tx_(tx) {}

  void release(std::uint32_t index);  // of a sink
  void forget(std::uint32_t connection) { targets_.erase(connection); }
  void fall_back();

  void hear(std::uint32_t path, const chunk::Pair& question, Instant now);
  // May call listeners. The note is null unless the event is one.
  void handle(Label label, hw::RdmaEvent::Kind kind, const Note* note);

  // Tells senders how things stand. Returns the work done.
  std::size_t transmit(Instant now);
  [[nodiscard]] bool has_news() const { return !due_.empty(); }

 private:
  using Step = chunk::Pair::Step;

  struct Piece {
    enum class Phase : std::uint8_t { waiting, reading, granted, revoking, moved };

    Phase phase = Phase::moved;
    SinkId sink{};  // zero if it had closed
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
    MutableBytes body;
    std::optional<hw::RemoteKey> source;  // unless the sender is to write
    std::unique_ptr<hw::Registration> memory;
  };

  struct Target : End<Piece> {
    using End::End;

    Step step = Step::closed;
    bool due = false;
    std::uint64_t told = 0;  // `ended`, as a frame last gave it
  };

  // These return false if the pair must close.
  bool accept(Target& target, const Note& offer);
  bool start_waiting(Target& target);
  static bool finish_oldest(Target& target, Piece::Phase phase);

  void settle(Target& target);
  void close(Target& target, Step step);
  void make_due(Target& target);

  State& state_;
  Devices& devices_;
  Delivery& delivery_;
  Transmitter& tx_;
  absl::node_hash_map<std::uint32_t, std::list<Target>> targets_;  // by connection
  std::vector<std::uint32_t> due_;
  std::uint32_t pairs_made_ = 0;
};

}  // namespace sluice::dataplane::rdma
