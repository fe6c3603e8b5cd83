// Regions for tests, on allocated memory and on ordinary memory.
#pragma once

#include "tests/api/every_route.hpp"

namespace sluice::test {

// A region of `owner`'s, at first all zeros.
struct Exposed {
  Exposed(Endpoint& owner, std::size_t size, bool allocated, const RegionOptions& options = {})
      : ordinary(allocated ? 0 : size),
        memory(owner.allocate(allocated ? size : 0)),
        bytes(allocated ? memory.data() : ordinary.data(), size),
        region(owner.expose(bytes, options)) {}

  [[nodiscard]] Target at(Peer owner, std::uint64_t offset = 0) const {
    return {owner, region.key(), offset};
  }
  [[nodiscard]] bool all(std::byte value) const {
    return bytes[0] == value && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
  }
  template <class T>
  [[nodiscard]] std::atomic_ref<T> word(std::size_t index = 0) const {
    return std::atomic_ref<T>(reinterpret_cast<T*>(bytes.data())[index]);
  }

  Payload ordinary;
  Memory memory;
  std::span<std::byte> bytes;
  Region region;
};

template <class Body>
void on_both_kinds_of_memory(Body body) {
  for (const bool allocated : {false, true}) {
    SCOPED_TRACE(allocated ? "allocated memory" : "ordinary memory");
    body(allocated);
  }
}

}  // namespace sluice::test
