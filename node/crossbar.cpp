#include "node/crossbar.hpp"

#include <algorithm>

#include "dataplane/loopback.hpp"

namespace sluice::node {

static_assert(2 * dataplane::Loopback::window_bytes <= FrameRing::capacity);

std::vector<hw::Driver*> Station::rails() const {
  std::vector<hw::Driver*> drivers(junctions_.size() - 1);
  for (std::size_t rail = 0; rail < drivers.size(); ++rail) drivers[rail] = junctions_[rail].get();
  return drivers;
}

std::size_t Station::take_work() {
  std::size_t work = 0;
  for (const auto& junction : junctions_) work += junction->take_work();
  return work;
}

bool Station::prepare_sleep() {
  bell_.signal.lower();
  bell_.asleep.store(true);  // pairs with Bell::ring
  return std::ranges::all_of(junctions_, [](const auto& junction) { return junction->idle(); });
}

Crossbar::Crossbar(std::span<const hw::Queues> rails, std::size_t cores) : stations_(cores) {
  for (const hw::Queues& queues : rails) wire(queues.front()->info(), queues);
  wire(dataplane::Loopback().info(), {});
}

void Crossbar::wire(const hw::RailInfo& info, std::span<const std::unique_ptr<hw::Driver>> queues) {
  const std::size_t cores = stations_.size();
  std::vector<Junction::Wiring> plans(cores);
  const auto lane_to = [&](std::size_t core, std::vector<FrameRing*>& readers_list) {
    return Junction::Lane{readers_list.emplace_back(&rings_.emplace_back()), &stations_[core].bell_};
  };
  for (std::size_t core = 0; core < cores; ++core) {
    Junction::Wiring& plan = plans[core];
    plan.core = static_cast<EngineIndex>(core);
    plan.bell = &stations_[core].bell_;
    if (!queues.empty()) plan.device = queues.front().get();
    if (!queues.empty() && core >= queues.size()) {
      plan.to_device = lane_to(core % queues.size(), plans[core % queues.size()].departures);
      continue;
    }
    if (!queues.empty()) plan.queue = queues[core].get();
    plan.to_cores.resize(cores);
    for (std::size_t other = 0; other < cores; ++other) {
      if (other != core || queues.empty()) plan.to_cores[other] = lane_to(other, plans[other].arrivals);
    }
  }
  for (std::size_t core = 0; core < cores; ++core) {
    const hw::RailInfo& own = plans[core].queue == nullptr ? info : plans[core].queue->info();
    stations_[core].junctions_.push_back(std::make_unique<Junction>(own, std::move(plans[core])));
  }
}

}  // namespace sluice::node
