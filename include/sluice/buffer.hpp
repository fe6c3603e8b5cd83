// Buffer descriptors: views of the caller's memory, in one piece or several.
#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <iterator>
#include <span>
#include <type_traits>

namespace sluice {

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
  constexpr BasicBuffer(Void* data, std::size_t size) : data_(static_cast<Byte*>(data)), size_(size) {}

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
      : data_(other.data_), size_(other.size_), pieces_(other.pieces_) {}

  // The list, like the memory it names, must stay as it is until the operation completes.
  static BasicBuffer from_pieces(std::span<const iovec> pieces) {
    if (pieces.size() == 1) return {pieces[0].iov_base, pieces[0].iov_len};
    BasicBuffer buffer;
    for (const iovec& piece : pieces) buffer.size_ += piece.iov_len;
    if (buffer.size_ != 0) buffer.seek(pieces.data(), 0);
    return buffer;
  }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool contiguous() const { return pieces_ == nullptr; }

  // The first byte of a contiguous buffer.
  [[nodiscard]] Byte* data() const { return data_; }

  // The longest contiguous run that starts at `offset`, which must lie inside the buffer.
  [[nodiscard]] std::span<Byte> run_at(std::size_t offset) const {
    if (contiguous()) return {data_ + offset, size_ - offset};
    BasicBuffer rest = *this;
    rest.remove_prefix(offset);
    return {rest.data_, rest.pieces_->iov_len - rest.into_piece()};
  }

  // Drops the first `count` bytes, which it must have.
  void remove_prefix(std::size_t count) {
    size_ -= count;
    if (contiguous()) {
      data_ += count;
    } else if (size_ == 0) {
      *this = {};
    } else {
      seek(pieces_, into_piece() + count);
    }
  }

 private:
  template <class>
  friend class BasicBuffer;

  [[nodiscard]] std::size_t into_piece() const {
    return static_cast<std::size_t>(data_ - static_cast<Byte*>(pieces_->iov_base));
  }

  void seek(const iovec* piece, std::size_t offset) {
    while (offset >= piece->iov_len) offset -= piece++->iov_len;
    pieces_ = piece;
    data_ = static_cast<Byte*>(piece->iov_base) + offset;
  }

  Byte* data_ = nullptr;
  std::size_t size_ = 0;
  const iovec* pieces_ = nullptr;
};

using Buffer = BasicBuffer<std::byte>;
using ConstBuffer = BasicBuffer<const std::byte>;

// The bytes of one plain value.
template <class T>
requires std::is_trivially_copyable_v<T>
auto bytes_of(T& value) {
  return std::conditional_t<std::is_const_v<T>, ConstBuffer, Buffer>{&value, sizeof value};
}

}  // namespace sluice
