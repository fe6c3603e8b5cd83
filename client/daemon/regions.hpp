// The memory that an endpoint has allocated, and shared with its daemon. Any thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "client/daemon/call.hpp"
#include "sluice/memory.hpp"

namespace sluice::client {

struct Place {
  ipc::RegionId region{};
  std::uint64_t offset = 0;
};

class Regions : public std::enable_shared_from_this<Regions> {
 public:
  // Memory that the daemon will not take is still good, and is staged like any other. Throws Error.
  Memory allocate(std::size_t size, DaemonCall& daemon);

  // Nothing unless all of `bytes` is in one region.
  [[nodiscard]] std::optional<Place> find(Bytes bytes) const;

  // The regions released since the last call, of which the daemon has yet to be told.
  std::vector<ipc::RegionId> take_released();

 private:
  struct Region {
    ipc::RegionId id;
    std::size_t size;
  };
  class Allocation;

  void release(const std::byte* start);

  mutable std::mutex mutex_;
  std::map<std::uintptr_t, Region, std::greater<>> by_start_;
  std::vector<ipc::RegionId> released_;
  std::once_flag warned_;
};

}  // namespace sluice::client
