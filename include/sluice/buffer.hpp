// Buffer descriptors: views of the caller's memory, in one piece or several.
#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <span>
#include <type_traits>

#include "sluice/export.hpp"
#include "sluice/status.hpp"

namespace sluice {

// Where a buffer lies. The caller says so; nothing is detected. docs/gpu.md is the guide.
enum class MemoryKind : std::uint8_t { host, cuda };

template <class Byte>
class BasicBuffer;

namespace detail {
// A buffer has data() and size() too, but read as a range it would lose its pieces.
template <class T>
inline constexpr bool is_buffer = false;
template <class Byte>
inline constexpr bool is_buffer<BasicBuffer<Byte>> = true;
}  // namespace detail

template <class Byte>
class BasicBuffer {
  using Void = std::conditional_t<std::is_const_v<Byte>, const void, void>;
  template <class Range>
  using Element = std::remove_pointer_t<decltype(std::data(std::declval<Range&>()))>;

 public:
  constexpr BasicBuffer() = default;
  constexpr BasicBuffer(Void* data, std::size_t size, MemoryKind kind = MemoryKind::host)
      : data_(static_cast<Byte*>(data)), size_(size), layout_(static_cast<std::uintptr_t>(kind)) {}

  // Any contiguous range of plain values: an array, vector, string or span.
  template <class Range>
  requires(!detail::is_buffer<std::remove_cvref_t<Range>> && std::is_trivially_copyable_v<Element<Range>> &&
           std::is_convertible_v<Element<Range>*, Void*>)
      BasicBuffer(Range&& range)  // NOLINT(*-explicit-*, *-forwarding-reference-overload)
      : BasicBuffer(std::data(range), std::size(range) * sizeof(Element<Range>)) {}

  // A writable buffer can be sent from.
  template <class Other>
  requires(std::is_const_v<Byte> && !std::is_const_v<Other>)
      BasicBuffer(const BasicBuffer<Other>& other)  // NOLINT(*-explicit-*)
      : data_(other.data_), size_(other.size_), layout_(other.layout_) {}

  // The list, like the memory it names, must stay as it is until the operation completes.
  static BasicBuffer from_pieces(std::span<const iovec> pieces, MemoryKind kind = MemoryKind::host) {
    if (pieces.size() == 1) return {pieces[0].iov_base, pieces[0].iov_len, kind};
    BasicBuffer buffer(nullptr, 0, kind);
    for (const iovec& piece : pieces) buffer.size_ += piece.iov_len;
    if (buffer.size_ != 0) buffer.seek(pieces.data(), 0);
    return buffer;
  }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] MemoryKind kind() const { return static_cast<MemoryKind>(layout_ & kind_mask); }
  [[nodiscard]] bool on_device() const { return kind() != MemoryKind::host; }
  [[nodiscard]] bool in_pieces() const { return pieces() != nullptr; }
  // One piece of host memory, which loads and stores reach through `data`.
  [[nodiscard]] bool contiguous() const { return layout_ == 0; }

  // The first byte.
  [[nodiscard]] Byte* data() const { return data_; }

  // The longest contiguous run that starts at `offset`, which must lie inside the buffer.
  [[nodiscard]] std::span<Byte> run_at(std::size_t offset) const {
    if (!in_pieces()) return {data_ + offset, size_ - offset};
    BasicBuffer rest = *this;
    rest.remove_prefix(offset);
    return {rest.data_, rest.pieces()->iov_len - rest.into_piece()};
  }

  // The first run, or its first `most` bytes, as a buffer of the same kind.
  [[nodiscard]] BasicBuffer first_run(std::size_t most) const {
    return {data_, std::min(most, run_at(0).size()), kind()};
  }

  // Drops the first `count` bytes, which it must have.
  void remove_prefix(std::size_t count) {
    size_ -= count;
    if (!in_pieces()) {
      data_ += count;
    } else if (size_ == 0) {
      *this = {};
    } else {
      seek(pieces(), into_piece() + count);
    }
  }

 private:
  template <class>
  friend class BasicBuffer;

  static constexpr std::uintptr_t kind_mask = alignof(iovec) - 1;

  [[nodiscard]] const iovec* pieces() const { return reinterpret_cast<const iovec*>(layout_ & ~kind_mask); }

  [[nodiscard]] std::size_t into_piece() const {
    return static_cast<std::size_t>(data_ - static_cast<Byte*>(pieces()->iov_base));
  }

  void seek(const iovec* piece, std::size_t offset) {
    while (offset >= piece->iov_len) offset -= piece++->iov_len;
    layout_ = reinterpret_cast<std::uintptr_t>(piece) | (layout_ & kind_mask);
    data_ = static_cast<Byte*>(piece->iov_base) + offset;
  }

  Byte* data_ = nullptr;
  std::size_t size_ = 0;
  // The current piece, if there are several, and the kind. In one word, so that one test finds both unusual.
  std::uintptr_t layout_ = 0;
};

using Buffer = BasicBuffer<std::byte>;
using ConstBuffer = BasicBuffer<const std::byte>;

// Throws Error, with the cause, unless the buffer is empty, on the host, or truly CUDA memory. Operations
// find that out too, but can only fail with Errc::device_failure.
SLUICE_API void check_memory(const ConstBuffer& buffer);

// Copies between buffers of one size and any kind, and waits.
[[nodiscard]] SLUICE_API Errc copy_memory(const Buffer& to, const ConstBuffer& from);

// The bytes of one plain value.
template <class T>
requires std::is_trivially_copyable_v<T>
auto bytes_of(T& value) {
  return std::conditional_t<std::is_const_v<T>, ConstBuffer, Buffer>{&value, sizeof value};
}

}  // namespace sluice
