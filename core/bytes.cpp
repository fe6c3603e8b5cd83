#include "core/bytes.hpp"

#include <atomic>

namespace sluice {
namespace {

// Relaxed: all store the same value, each before its own first use.
std::atomic<DeviceCopy> device_copy{[](const Buffer&, const ConstBuffer&) { return false; }};

}  // namespace

void set_device_copy(DeviceCopy function) { device_copy.store(function, std::memory_order_relaxed); }

bool copy_pieces(Buffer to, ConstBuffer from, std::size_t size) {
  while (size != 0) {
    const std::size_t step = std::min({size, to.run_at(0).size(), from.run_at(0).size()});
    if (!to.on_device() && !from.on_device()) {
      std::memcpy(to.data(), from.data(), step);
    } else if (!device_copy.load(std::memory_order_relaxed)(to.first_run(step), from.first_run(step))) {
      return false;
    }
    to.remove_prefix(step);
    from.remove_prefix(step);
    size -= step;
  }
  return true;
}

}  // namespace sluice
