// FI_HMEM: a call's descriptors say whether its buffers are on a device. Inside the provider, that travels as
// FI_HMEM among the call's flags.
#pragma once

#include "provider/provider.hpp"
#include "sluice/buffer.hpp"

namespace sluice::provider {

// Its address is the descriptor of every CUDA region. Descriptors are only compared with it, since a caller
// without FI_HMEM may pass anything.
inline char cuda_descriptor = 0;

inline std::uint64_t flags_of(const void* descriptor) { return descriptor == &cuda_descriptor ? FI_HMEM : 0; }

// For a list, which must be of one kind. `caps` is the endpoint's. Throws Error.
inline std::uint64_t flags_of(std::uint64_t caps, void* const* descriptors, std::size_t count) {
  if ((caps & FI_HMEM) == 0 || descriptors == nullptr || count == 0) return 0;
  for (const void* descriptor : std::span(descriptors, count)) {
    if (flags_of(descriptor) != flags_of(*descriptors)) {
      throw Error(Errc::invalid_argument, "one call's buffers must all be on the host, or all on devices");
    }
  }
  return flags_of(*descriptors);
}

inline MemoryKind memory_kind(std::uint64_t flags) {
  return (flags & FI_HMEM) != 0 ? MemoryKind::cuda : MemoryKind::host;
}

}  // namespace sluice::provider
