// Reading and writing plain values in byte strings, and the one function that copies buffers.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

#include "sluice/buffer.hpp"

namespace sluice {

static_assert(std::endian::native == std::endian::little, "formats are little-endian structs");

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

template <class Enum>
constexpr auto raw(Enum value) {
  return static_cast<std::underlying_type_t<Enum>>(value);
}

template <class T>
T load(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

// Returns the byte after the value.
template <class T>
std::byte* store(std::byte* to, const T& value) {
  std::memcpy(to, &value, sizeof value);
  return to + sizeof value;
}

// Copies a value off the front of `bytes`, so that untrusted input is read once. False if too short.
template <class T>
[[nodiscard]] bool take(Bytes& bytes, T& value) {
  if (bytes.size() < sizeof value) return false;
  std::memcpy(&value, bytes.data(), sizeof value);
  bytes = bytes.subspan(sizeof value);
  return true;
}

// Field by field: the caller has only just stored them, and one wide load would have to wait for that.
template <class Byte>
BasicBuffer<Byte> fresh_copy(const BasicBuffer<Byte>& buffer) {
  return buffer.contiguous() ? BasicBuffer<Byte>(buffer.data(), buffer.size()) : buffer;
}

// memcpy that accepts null with a size of zero, and does not make a call for a word or two.
[[gnu::always_inline]] inline void copy_bytes(std::byte* to, const std::byte* from, std::size_t size) {
  constexpr std::size_t word = sizeof(std::uint64_t);
  if (size >= word && size <= 2 * word) {
    const auto tail = load<std::uint64_t>(from + size - word);
    store(to, load<std::uint64_t>(from));
    store(to + size - word, tail);
  } else if (size != 0) {
    std::memcpy(to, from, size);
  }
}

// Copies between two runs of one size, of which at least one is on a device, and waits. gpu/ provides it.
using DeviceCopy = bool (*)(const Buffer& to, const ConstBuffer& from);
void set_device_copy(DeviceCopy function);

bool copy_pieces(Buffer to, ConstBuffer from, std::size_t size);

// Copies the first `size` bytes, which both buffers must have. It can fail only if one is on a device.
[[gnu::always_inline]] inline bool copy(const Buffer& to, const ConstBuffer& from, std::size_t size) {
  if (to.contiguous() && from.contiguous()) [[likely]] {
    copy_bytes(to.data(), from.data(), size);
    return true;
  }
  return copy_pieces(to, from, size);
}

}  // namespace sluice
