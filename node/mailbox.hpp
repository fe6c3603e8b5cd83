// A queue from one thread to another, with no lock and a descriptor that wakes the reader.
#pragma once

#include <atomic>
#include <cstddef>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "core/prefetch.hpp"
#include "core/signal.hpp"

namespace sluice::node {

// Posting never fails or waits. What does not fit stays with the writer, who bounds it by taking on no
// new work while `backed_up`.
template <class T>
class Mailbox {
 public:
  // The writer's side. The reader sees nothing before `flush`.

  void post(const T& letter) { held_.push_back(letter); }
  [[nodiscard]] bool crowded() const { return held_.size() >= capacity / 2; }
  [[nodiscard]] bool backed_up() const { return held_.size() >= capacity; }
  [[nodiscard]] bool flushed() const { return held_.empty(); }

  void flush() {
    if (held_.empty()) return;
    const std::size_t first = written_.load(std::memory_order_relaxed);
    const std::size_t limit = read_.load(std::memory_order_acquire) + capacity;  // pairs with `take`
    std::size_t next = first;
    for (; next != limit && !held_.empty(); ++next) {
      slots_[next % capacity] = held_.front();
      held_.pop_front();
    }
    if (next == first) return;
    written_.store(next, std::memory_order_release);  // pairs with `take`
    wakeup_.raise();
  }

  // The reader's side. Once the descriptor is readable, `reset` it and then take all that there is.

  [[nodiscard]] int descriptor() const { return wakeup_.descriptor(); }

  void reset() { wakeup_.lower(); }

  std::optional<T> take() {
    const std::size_t next = read_.load(std::memory_order_relaxed);
    if (next == written_.load(std::memory_order_acquire)) return std::nullopt;  // pairs with `flush`
    T letter = slots_[next % capacity];
    read_.store(next + 1, std::memory_order_release);  // pairs with `flush`
    return letter;
  }

 private:
  static constexpr std::size_t capacity = 1024;

  Signal wakeup_;
  std::vector<T> slots_ = std::vector<T>(capacity);
  alignas(cache_line) std::atomic<std::size_t> written_{0};
  std::deque<T> held_;
  alignas(cache_line) std::atomic<std::size_t> read_{0};
};

}  // namespace sluice::node
