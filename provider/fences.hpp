// The orders that libfabric promises and Sluice does not keep by itself. Used under the domain's lock.
#pragma once

#include <cstddef>
#include <unordered_map>
#include <utility>

#include "sluice/one_sided.hpp"

namespace sluice::provider {

// For FI_FENCE on an endpoint with messages. Sluice's own fence orders only one-sided operations, so there a
// fenced operation is refused with -FI_EAGAIN until all earlier ones on its peer have completed.
class Fences {
 public:
  explicit Fences(bool needed) : needed_(needed) {}

  void begun(Peer peer) {
    if (needed_) [[unlikely]]
      ++under_way_[peer];
  }
  void ended(Peer peer) {
    if (needed_) [[unlikely]]
      --under_way_[peer];
  }

  [[nodiscard]] bool clear(Peer peer) const {
    const auto found = under_way_.find(peer);
    return found == under_way_.end() || found->second == 0;
  }

 private:
  bool needed_;
  std::unordered_map<Peer, std::size_t> under_way_;
};

// For FI_ORDER_ATOMIC_*. Sluice keeps atomics in order within a region, so a change of region takes a fence.
class AtomicOrder {
 public:
  explicit AtomicOrder(bool needed) : needed_(needed) {}

  [[nodiscard]] bool needs_fence(const Target& next) {
    return needed_ &&
           std::exchange(last_keys_.try_emplace(next.peer, next.key).first->second, next.key) != next.key;
  }

 private:
  bool needed_;
  std::unordered_map<Peer, Key> last_keys_;
};

}  // namespace sluice::provider
