// What joins a daemon's polling cores to its rails and to each other. A daemon with one core has none.
#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "node/junction.hpp"

namespace sluice::node {

// One core's part. That core's thread owns it.
class Station {
 public:
  // For the core's engine: the rails, and the one that leads to the other cores and back to itself.
  [[nodiscard]] std::vector<hw::Driver*> rails() const;
  [[nodiscard]] hw::Driver* local() const { return junctions_.back().get(); }
  [[nodiscard]] const HandoverCounters& handovers(std::size_t rail) const {
    return junctions_[rail]->handovers();
  }

  // How many frames it has moved for other cores since the last call.
  std::size_t take_work();

  // Asks the other cores to make the descriptor readable when they leave a frame. False if one waits.
  [[nodiscard]] bool prepare_sleep();
  [[nodiscard]] int descriptor() const { return bell_.signal.descriptor(); }

 private:
  friend class Crossbar;

  Bell bell_;
  std::vector<std::unique_ptr<Junction>> junctions_;
};

class Crossbar {
 public:
  // Core N gets each rail's queue N, where there is one.
  Crossbar(std::span<const hw::Queues> rails, std::size_t cores);

  Station& station(std::size_t core) { return stations_[core]; }

 private:
  void wire(const hw::RailInfo& info, std::span<const std::unique_ptr<hw::Driver>> queues);

  std::deque<FrameRing> rings_;
  std::vector<Station> stations_;
};

}  // namespace sluice::node
