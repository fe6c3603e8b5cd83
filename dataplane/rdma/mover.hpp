// Moves large pushes by RDMA, on rails that have it. The engine's thread owns it.
#pragma once

#include <vector>

#include "dataplane/rdma/sources.hpp"
#include "dataplane/rdma/targets.hpp"

namespace sluice::dataplane::rdma {

class Mover final : public Offload {
 public:
  // Null if no rail has RDMA, or the engine is not to use it.
  static std::unique_ptr<Mover> make(State& state, Delivery& delivery, Recovery& recovery, Transmitter& tx);

  Mover(State& state, Delivery& delivery, Recovery& recovery, Transmitter& tx, std::vector<hw::Rdma*> devices)
      : state_(state),
        sources_(state, recovery, tx),
        targets_(state, delivery, tx),
        devices_(std::move(devices)) {}

  // Whether it takes the push, which is not yet queued for frames.
  bool take(std::uint32_t push) { return sources_.take(push); }

  // The halves of a poll. Both return the work done, and only the first calls listeners.
  std::size_t receive();
  std::size_t transmit(Instant now) { return targets_.transmit(now) + sources_.transmit(now); }
  [[nodiscard]] Instant next_deadline() const {
    return targets_.has_news() ? Instant{} : sources_.next_deadline();
  }

  // Closes every pair, so that the engine's tables alone say how its transfers stand. Later pushes open new
  // ones.
  void fall_back();

  void release_sink(std::uint32_t sink) override { targets_.release(sink); }
  void release_push(std::uint32_t push) override { sources_.release(push); }
  void forget(std::uint32_t connection) override;
  void hear(std::uint32_t path, const chunk::Pair& signal, Instant now) override;

 private:
  State& state_;
  Sources sources_;
  Targets targets_;
  std::vector<hw::Rdma*> devices_;
};

}  // namespace sluice::dataplane::rdma
