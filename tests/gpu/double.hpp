// What tests can ask of the CUDA double, beyond the driver's own API.
#pragma once

#include <atomic>
#include <cstddef>

namespace sluice::test {

// The double exports one, as `cuda_double`.
struct CudaDouble {
  // Another thread captures a graph, which a query, a wait or an allocation would ruin.
  std::atomic<bool> capturing{false};
  // Queries find every copy unfinished. Waiting still finishes them.
  std::atomic<bool> stalled{false};
  std::atomic<bool> refuses_pinning{false};
  std::atomic<bool> refuses_allocation{false};
  // If positive, counts down with each copy. The one that reaches zero fails, and its context with it.
  std::atomic<int> copies_until_fault{0};

  // Bytes copied so far, by what was at the other end from the device.
  std::atomic<std::size_t> pageable_bytes{0};
  std::atomic<std::size_t> pinned_bytes{0};
  std::atomic<std::size_t> device_bytes{0};
  std::atomic<std::size_t> imported_bytes{0};

  std::atomic<std::size_t> copies_under_way{0};
  std::atomic<std::size_t> imports_open{0};
  std::atomic<std::size_t> bytes_registered{0};
};

}  // namespace sluice::test
