// At most one deadline for each small index, earliest first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/index_list.hpp"
#include "core/time.hpp"

namespace sluice {

class TimerHeap {
 public:
  [[nodiscard]] Instant next() const { return heap_.empty() ? never : heap_.front().when; }

  // A later deadline is ignored: the owner checks at expiry and sets it again, so that a deadline
  // which moves with every frame costs one comparison.
  void no_later_than(std::uint32_t index, Instant when) {
    if (index < position_.size() && position_[index] != no_index && heap_[position_[index]].when <= when)
      return;
    bring_forward(index, when);
  }

  void cancel(std::uint32_t index);

  // Removes the earliest timer, which must exist, and returns its index.
  std::uint32_t pop();

 private:
  struct Timer {
    Instant when;
    std::uint32_t index;
  };

  void bring_forward(std::uint32_t index, Instant when);
  void settle(std::size_t hole, Timer timer);
  void place(std::size_t at, Timer timer);

  std::vector<Timer> heap_;
  std::vector<std::uint32_t> position_;
};

}  // namespace sluice
