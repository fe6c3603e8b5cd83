// Lets the owner of a region know when its peers on this host have left it.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "ipc/ring.hpp"

namespace sluice::client::same_host {

// Shows a link's other side which of its regions this side is inside, and lets that side bar the way. Each
// side stores and then loads, sequentially consistent, so at least one of them sees the other.
class Latch {
 public:
  static constexpr std::size_t footprint = 4 * cache_line;

  Latch() = default;
  explicit Latch(std::byte* memory) : memory_(memory) {}

  [[nodiscard]] bool enter(std::uint32_t slot) const {
    inside().store(mark + slot);
    return barred().load() == 0;
  }
  // A full barrier, so that what was stored inside has been applied by the time that its operation completes.
  void leave() const { inside().store(0); }

  void bar() const { barred().store(1); }
  // With no slot, in any.
  [[nodiscard]] bool occupied(std::optional<std::uint32_t> slot) const {
    const std::uint64_t shown = inside().load() - mark;
    return slot ? shown == *slot : shown <= std::numeric_limits<std::uint16_t>::max();
  }

 private:
  // So that a peer's scribbling is not taken for a visit, and waited for.
  static constexpr std::uint64_t mark = 0x5a17'c4e9'0000'0000;

  [[nodiscard]] std::atomic_ref<std::uint64_t> inside() const { return ipc::shared_word(memory_); }
  [[nodiscard]] std::atomic_ref<std::uint64_t> barred() const {
    return ipc::shared_word(memory_ + 2 * cache_line);
  }

  std::byte* memory_ = nullptr;
};

}  // namespace sluice::client::same_host
