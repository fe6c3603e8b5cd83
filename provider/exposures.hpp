// The domain's regions as one endpoint exposes them, and the counters of what peers do there.
// Used under the domain's lock.
#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <unordered_map>

#include "provider/memory_region.hpp"
#include "sluice/endpoint.hpp"

namespace sluice::provider {

// The endpoint's counters for FI_REMOTE_READ and FI_REMOTE_WRITE.
struct RemoteCounters {
  Counter* reads = nullptr;
  Counter* writes = nullptr;
};

class Exposures {
 public:
  // `owner` is driven by whoever reads a region's counter.
  Exposures(Registry& registry, Endpoint& owner, sluice::Endpoint& endpoint, std::uint64_t caps,
            RemoteCounters counters);
  Exposures(const Exposures&) = delete;
  Exposures& operator=(const Exposures&) = delete;
  ~Exposures();

  void add(const MemoryRegion& region);
  void remove(const MemoryRegion& region);

  // Moves what Sluice has tallied into the counters, and returns how much that was.
  std::size_t count() { return events_.empty() ? 0 : count_all(); }
  void wake_counters() const;

 private:
  // Regions without a counter of their own share the first of these, so that polling does not grow with them.
  struct Events {
    Tally tally;
    std::uint64_t reads_counted = 0;
    std::uint64_t writes_counted = 0;
    Counter* region_counter = nullptr;
    std::optional<Binding> binding;
  };

  std::size_t count_all();
  [[nodiscard]] bool counts_all_regions() const {
    return counters_.reads != nullptr || counters_.writes != nullptr;
  }

  struct Exposure {
    Region region;
    Events* own_events = nullptr;
  };

  Registry& registry_;
  Endpoint& owner_;
  sluice::Endpoint& endpoint_;
  std::uint64_t caps_;
  RemoteCounters counters_;
  std::list<Events> events_;
  std::unordered_map<const MemoryRegion*, Exposure> exposures_;
};

}  // namespace sluice::provider
