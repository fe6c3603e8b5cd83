// The bytes that --verify sends. Each word depends on its message and on its place there, so a message
// that is stale, repeated, out of order or put together wrongly does not match.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "sluice/buffer.hpp"

namespace sluice::perf {

class Pattern {
 public:
  explicit Pattern(std::uint64_t seed) : seed_(seed) {}

  void fill(std::uint64_t sequence, Buffer message) const {
    std::uint64_t word = first_word(sequence);
    std::byte* place = message.data();
    for (std::size_t words = message.size() / sizeof word; words != 0; --words) {
      std::memcpy(place, &word, sizeof word);
      place += sizeof word;
      word += per_word;
    }
    for (std::size_t i = 0; i < message.size() % sizeof word; ++i) place[i] = byte_of(word, i);
  }

  [[nodiscard]] bool matches(std::uint64_t sequence, ConstBuffer message) const {
    std::uint64_t word = first_word(sequence);
    std::uint64_t difference = 0;
    const std::byte* place = message.data();
    for (std::size_t words = message.size() / sizeof word; words != 0; --words) {
      std::uint64_t found = 0;
      std::memcpy(&found, place, sizeof found);
      difference |= found ^ word;
      place += sizeof word;
      word += per_word;
    }
    for (std::size_t i = 0; i < message.size() % sizeof word; ++i) {
      difference |= std::to_integer<std::uint64_t>(place[i] ^ byte_of(word, i));
    }
    return difference == 0;
  }

 private:
  // Odd, so that neither sequence of words repeats.
  static constexpr std::uint64_t per_message = 0x9e37'79b9'7f4a'7c15;
  static constexpr std::uint64_t per_word = 0x6a09'e667'f3bc'c909;

  static std::byte byte_of(std::uint64_t word, std::size_t index) {
    return static_cast<std::byte>(word >> (8 * index));
  }

  [[nodiscard]] std::uint64_t first_word(std::uint64_t sequence) const {
    return (seed_ + sequence + 1) * per_message;
  }

  std::uint64_t seed_;
};

}  // namespace sluice::perf
