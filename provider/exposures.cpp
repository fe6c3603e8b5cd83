#include "provider/exposures.hpp"

#include <utility>

namespace sluice::provider {
namespace {

// libfabric has no right for atomics. They come with the right to write.
Rights rights_of(std::uint64_t access) {
  return ((access & FI_REMOTE_READ) != 0 ? Rights::read : Rights::none) |
         ((access & FI_REMOTE_WRITE) != 0 ? Rights::write | Rights::atomic : Rights::none);
}

// Acquires the bytes that were written before the tally rose.
std::uint64_t take_news(const std::atomic<std::uint64_t>& tally, std::uint64_t& counted) {
  const std::uint64_t total = tally.load(std::memory_order_acquire);
  return total - std::exchange(counted, total);
}

void raise(Counter* counter, std::uint64_t count) {
  if (counter != nullptr && count != 0) counter->add(count);
}

}  // namespace

Exposures::Exposures(Registry& registry, Endpoint& owner, sluice::Endpoint& endpoint, std::uint64_t caps,
                     RemoteCounters counters)
    : registry_(registry), owner_(owner), endpoint_(endpoint), caps_(caps), counters_(counters) {
  if (counts_all_regions()) events_.emplace_back();
  for (const auto& [key, region] : registry.regions) add(*region);
  registry.endpoints.push_back(this);
}

Exposures::~Exposures() { std::erase(registry_.endpoints, this); }

void Exposures::add(const MemoryRegion& region) {
  Exposure& exposure = exposures_[&region];
  // Without FI_MR_ALLOCATED, a region is a range of addresses and not of pages.
  RegionOptions options{.rights = rights_of(region.access() & caps_),
                        .key = Key{region.key},
                        .base = region.base(),
                        .remappable = true};
  if (region.counter() != nullptr) {
    Events& events = events_.emplace_back();
    exposure.own_events = &events;
    events.region_counter = region.counter();
    events.binding.emplace(*region.counter(), owner_);
    options.tally = &events.tally;
  } else if (counts_all_regions()) {
    options.tally = &events_.front().tally;
  }
  exposure.region = endpoint_.expose(region.memory(), options);
}

void Exposures::remove(const MemoryRegion& region) {
  const auto found = exposures_.find(&region);
  if (found == exposures_.end()) return;
  const Events* own_events = found->second.own_events;
  exposures_.erase(found);
  if (own_events == nullptr) return;
  count_all();
  events_.remove_if([&](const Events& events) { return &events == own_events; });
}

std::size_t Exposures::count_all() {
  std::size_t total = 0;
  for (Events& events : events_) {
    const std::uint64_t reads = take_news(events.tally.reads, events.reads_counted);
    const std::uint64_t writes = take_news(events.tally.writes, events.writes_counted);
    raise(counters_.reads, reads);
    raise(counters_.writes, writes);
    if (events.region_counter != counters_.writes) raise(events.region_counter, writes);
    total += reads + writes;
  }
  return total;
}

void Exposures::wake_counters() const {
  for (const Events& events : events_) {
    if (events.region_counter != nullptr) events.region_counter->wake();
  }
}

}  // namespace sluice::provider
