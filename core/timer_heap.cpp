#include "core/timer_heap.hpp"

#include <utility>

namespace sluice {

void TimerHeap::bring_forward(std::uint32_t index, Instant when) {
  if (when == never) return;
  if (index >= position_.size()) position_.resize(index + std::size_t{1}, no_index);
  if (position_[index] == no_index) {
    position_[index] = static_cast<std::uint32_t>(heap_.size());
    heap_.emplace_back();
  }
  settle(position_[index], {when, index});
}

void TimerHeap::cancel(std::uint32_t index) {
  if (index >= position_.size() || position_[index] == no_index) return;
  const std::size_t hole = std::exchange(position_[index], no_index);
  const Timer last = heap_.back();
  heap_.pop_back();
  if (hole < heap_.size()) settle(hole, last);
}

std::uint32_t TimerHeap::pop() {
  const std::uint32_t index = heap_.front().index;
  cancel(index);
  return index;
}

void TimerHeap::settle(std::size_t hole, Timer timer) {
  for (; hole != 0 && timer.when < heap_[(hole - 1) / 2].when; hole = (hole - 1) / 2) {
    place(hole, heap_[(hole - 1) / 2]);
  }
  for (std::size_t child = 2 * hole + 1; child < heap_.size(); hole = child, child = 2 * hole + 1) {
    if (child + 1 < heap_.size() && heap_[child + 1].when < heap_[child].when) ++child;
    if (timer.when <= heap_[child].when) break;
    place(hole, heap_[child]);
  }
  place(hole, timer);
}

void TimerHeap::place(std::size_t at, Timer timer) {
  heap_[at] = timer;
  position_[timer.index] = static_cast<std::uint32_t>(at);
}

}  // namespace sluice
