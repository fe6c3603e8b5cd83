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

  Mover(State& state, Delivery& delivery, Recovery& recovery, Transmitter& tx)
      : state_(state),
        devices_(state),
        sources_(state, devices_, recovery, tx),
        targets_(state, devices_, delivery, tx) {}

  // As Engine::keep_pinned.
  std::shared_ptr<void> keep_pinned(Bytes bytes) { return devices_.keep_pinned(bytes); }

  // Whether it takes the push, which is not yet queued for frames.
  bool take(std::uint32_t push) { return sources_.take(push); }

  // The halves of a poll. Both return the work done, and only the first calls listeners.
  std::size_t receive();
  std::size_t transmit(Instant now) { return targets_.transmit(now) + sources_.transmit(now); }
  // Returns when to poll again regardless.
  Instant prepare_sleep(std::vector<int>& descriptors) {
    return devices_.prepare_sleep(descriptors) && !targets_.has_news() ? sources_.next_deadline() : Instant{};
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
  Devices devices_;
  Sources sources_;
  Targets targets_;
};

}  // namespace sluice::dataplane::rdma
