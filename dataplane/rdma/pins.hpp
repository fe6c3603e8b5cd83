// Memory whose owner has promised that its pages stay, and its registrations. The engine's thread owns it.
//
// This is no cache: nothing else is registered for longer than one piece, so nothing can go stale.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "hw/rdma.hpp"

namespace sluice::dataplane::rdma {

class Pins {
 public:
  // Memory is pinned in blocks as they are first used, so that a huge region neither stalls the engine nor
  // is all made resident.
  static constexpr std::size_t pieces_per_block = 16;

  // The promise lasts while the result is held. Any thread may let go of it.
  std::shared_ptr<void> promise(Bytes bytes);

  // One that holds `piece`, which is no larger than the device's limit. Null if there is none to be had.
  std::shared_ptr<hw::Pin> find(hw::Rdma& device, Bytes piece);

  // Unpins some blocks that no piece is using, for good. False if there were none.
  bool make_room();

  // Unpins a block that is no longer promised: only one, since each takes the device a while.
  void tend() {
    if (ended_->load(std::memory_order_relaxed)) [[unlikely]] {
      sweep();
    }
    if (!leaving_.empty()) [[unlikely]] {
      leaving_.pop_back();
    }
  }
  [[nodiscard]] bool idle() const { return leaving_.empty(); }

 private:
  struct Promised {
    Bytes bytes;
    std::weak_ptr<void> promise;
    // By device and number. Null where it was refused.
    absl::flat_hash_map<std::pair<const hw::Rdma*, std::size_t>, std::shared_ptr<hw::Pin>> blocks;
  };

  Promised* holder_of(Bytes piece);
  void sweep();

  std::multimap<std::uintptr_t, Promised, std::greater<>> by_start_;  // they may overlap
  std::size_t longest_ = 0;
  std::vector<std::shared_ptr<hw::Pin>> leaving_;
  std::shared_ptr<std::atomic<bool>> ended_ = std::make_shared<std::atomic<bool>>();  // any promise
};

}  // namespace sluice::dataplane::rdma
