// The memory that an endpoint has allocated, each block a segment that others can map. Any thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "core/route.hpp"

namespace sluice::ipc {

class Allocations : public std::enable_shared_from_this<Allocations> {
 public:
  // Given a new segment's descriptor, returns the daemon's name for it, or zero.
  using Share = std::function<std::uint64_t(int descriptor)>;

  Memory allocate(std::size_t size, const Share& share = {});  // throws Error

  // Nothing unless all of `bytes` is in one allocation.
  [[nodiscard]] std::optional<Backing> find(Bytes bytes) const;

  // The daemon's names for those released since the last call.
  std::vector<std::uint64_t> take_released();

 private:
  class Allocation;
  struct Entry {
    std::weak_ptr<Allocation> allocation;
    std::size_t size = 0;
    int descriptor = -1;
    std::uint64_t share = 0;
  };

  void release(const std::byte* start);

  mutable std::mutex mutex_;
  std::map<std::uintptr_t, Entry, std::greater<>> by_start_;
  std::vector<std::uint64_t> released_;
  std::size_t descriptors_ = 0;
};

}  // namespace sluice::ipc
