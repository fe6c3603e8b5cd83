// Asking for cache lines ahead of their use.
#pragma once

#include "core/bytes.hpp"

namespace sluice {

inline constexpr std::size_t cache_line = 64;

inline void prefetch_to_read(Bytes bytes) {
  for (std::size_t at = 0; at < bytes.size(); at += cache_line) __builtin_prefetch(&bytes[at]);
}

// Takes the lines from whichever core read them last.
inline void prefetch_to_write(MutableBytes bytes) {
  for (std::size_t at = 0; at < bytes.size(); at += cache_line) {
#ifdef __x86_64__
    // The compiler will not emit this for x86-64-v2, but the processors that lack it treat it as a no-op.
    asm volatile("prefetchw %0" : : "m"(bytes[at]));
#else
    __builtin_prefetch(&bytes[at], 1);
#endif
  }
}

}  // namespace sluice
