#include "sluice/buffer.hpp"

#include "gpu/gpu.hpp"

namespace sluice {

void check_memory(const ConstBuffer& buffer) { gpu::check(buffer); }

Errc copy_memory(const Buffer& to, const ConstBuffer& from) {
  if (to.size() != from.size()) return Errc::invalid_argument;
  gpu::enable_copies();
  return copy(to, from, to.size()) ? Errc::ok : Errc::device_failure;
}

}  // namespace sluice
