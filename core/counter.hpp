// A number with one writer, which any thread may read. Updating it costs no locked instruction.
#pragma once

#include <atomic>
#include <cstdint>

namespace sluice {

class Counter {
 public:
  // Relaxed throughout: a count orders nothing.
  [[nodiscard]] std::uint64_t get() const { return value_.load(std::memory_order_relaxed); }
  void set(std::uint64_t value) { value_.store(value, std::memory_order_relaxed); }
  void add(std::uint64_t amount = 1) { set(get() + amount); }
  void subtract(std::uint64_t amount = 1) { set(get() - amount); }

 private:
  std::atomic<std::uint64_t> value_{0};
};

}  // namespace sluice
