// The cluster keys that a node holds, as plain data.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace sluice::dataplane {

using CipherKey = std::array<std::byte, 32>;

// Which key sealed a frame: the low four bits of its generation.
using KeyEpoch = std::uint8_t;

// A node seals with its current key and accepts all three, so it talks to nodes that are one rotation ahead
// or behind.
struct Keyring {
  std::uint32_t generation = 0;  // of the current key; zero if there are no keys
  CipherKey previous{};
  CipherKey current{};
  CipherKey next{};

  explicit operator bool() const { return generation != 0; }
  friend bool operator==(const Keyring&, const Keyring&) = default;

  [[nodiscard]] KeyEpoch epoch() const { return generation & 0xfU; }

  // Null if none of the three has that epoch.
  [[nodiscard]] const CipherKey* find(KeyEpoch wanted) const {
    const std::array keys{&previous, &current, &next};
    const std::uint32_t place = (wanted + 1U - generation) & 0xfU;
    return place < keys.size() ? keys[place] : nullptr;
  }
};

}  // namespace sluice::dataplane
