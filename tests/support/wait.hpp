// Waiting for something that another process or thread will do.
#pragma once

#include <chrono>
#include <thread>

namespace sluice::test {

// Only a failing test waits this long, so it can allow for a loaded machine.
inline constexpr std::chrono::milliseconds patience = std::chrono::seconds{60};

// Whether `condition` came to hold within `limit`.
template <class Condition>
[[nodiscard]] bool eventually(Condition condition, std::chrono::milliseconds limit = patience) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!condition()) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds{5});
  }
  return true;
}

}  // namespace sluice::test
