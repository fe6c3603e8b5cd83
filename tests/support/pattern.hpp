// Bytes for tests to send and check.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

namespace sluice::test {

using Payload = std::vector<std::byte>;

// Different for each seed, at every offset.
inline void fill(std::span<std::byte> bytes, std::uint64_t seed) {
  for (std::size_t at = 0; at < bytes.size(); at += sizeof seed) {
    seed = seed * 6364136223846793005 + 1442695040888963407;
    const std::uint64_t word = seed ^ (seed >> 32U);
    std::memcpy(&bytes[at], &word, std::min(sizeof word, bytes.size() - at));
  }
}

inline Payload pattern(std::size_t size, std::uint64_t seed) {
  Payload bytes(size);
  fill(bytes, seed);
  return bytes;
}

}  // namespace sluice::test
