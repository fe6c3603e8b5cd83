// What one-sided operations act on, and the choices that they offer. docs/one-sided.md is the guide.
#pragma once

#include <atomic>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

#include "sluice/buffer.hpp"
#include "sluice/export.hpp"
#include "sluice/types.hpp"

namespace sluice {

namespace client {
class Session;
}

// Names a region among those of one endpoint. Any peer that knows it may use the region.
enum class Key : std::uint64_t {};

enum class Rights : std::uint8_t { none = 0, read = 1, write = 2, atomic = 4, all = 7 };
constexpr Rights operator|(Rights a, Rights b) {
  return static_cast<Rights>(static_cast<unsigned>(a) | static_cast<unsigned>(b));
}

// Counts the operations that peers have finished. Each also wakes Endpoint::descriptor.
struct Tally {
  std::atomic<std::uint64_t> reads{0};   // gets, and atomics that fetch
  std::atomic<std::uint64_t> writes{0};  // puts, and atomics that do not
};

struct RegionOptions {
  Rights rights = Rights::all;
  std::optional<Key> key{};  // random unless set
  std::uint64_t base = 0;    // the offset by which peers name the first byte, such as its address
  // It must outlive the region, which only the endpoint itself then serves.
  Tally* tally = nullptr;
  // Its pages may be unmapped or replaced while it is open, so RDMA registers them anew for each transfer.
  bool remappable = false;
};

// Memory that peers may reach, from Endpoint::expose until it is closed. It must not outlive the endpoint.
class [[nodiscard]] SLUICE_API Region {
 public:
  Region() = default;
  Region(Region&& other) noexcept : session_(std::exchange(other.session_, nullptr)), key_(other.key_) {}
  Region& operator=(Region&& other) noexcept {
    if (this == &other) return *this;
    close();
    session_ = std::exchange(other.session_, nullptr);
    key_ = other.key_;
    return *this;
  }
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region() { close(); }

  [[nodiscard]] Key key() const { return key_; }

  // On return no peer touches the memory. Operations under way fail at their origin.
  void close() noexcept;

 private:
  friend class Endpoint;
  Region(client::Session& session, Key key) : session_(&session), key_(key) {}

  client::Session* session_ = nullptr;
  Key key_{};
};

// Blocks of `block` bytes that start `step` bytes apart. All zero means contiguous.
struct Stride {
  std::uint64_t block = 0;
  std::uint64_t step = 0;
};

struct Extent {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

// Where an operation's bytes lie in a peer's region: from `offset` on, contiguous unless one of the last
// two fields is set.
struct Target {
  Peer peer{};
  Key key{};
  std::uint64_t offset = 0;
  Stride stride{};
  // Their offsets count from `offset`, and their sizes add up to the operation's. The list must stay as it is
  // until the operation completes.
  std::span<const Extent> extents{};
};

// An empty message that the target gets once an operation has been applied, and never if that failed.
// The notices of one origin arrive in order.
struct Notice {
  Tag tag{};
  Lane lane{};
  std::optional<std::uint64_t> immediate{};
  bool as_completion = false;  // it needs no receive: the target polls it, as Completion::Kind::notice
};

struct AccessOptions {
  // For operations that fetch nothing: complete once the buffer is free, not once the target has applied
  // it. A later failure is then reported by the next flush.
  bool local = false;
  bool fence = false;  // start only once all earlier operations on this peer have been applied
  bool more = false;   // another follows at once, and this one may wait to leave with it
  std::optional<Notice> notice{};
  // For put and get: the local buffer is such blocks, from its first byte to its last.
  Stride local_stride{};
  Deadline deadline = never;
};

// These values, and the next, cross the wire: append, never renumber.
enum class Op : std::uint8_t {
  read,  // has no operand
  swap,
  add,
  multiply,
  min,
  max,
  logical_and,
  logical_or,
  logical_xor,
  bit_and,  // these four are for integers
  bit_or,
  bit_xor,
  masked_swap,   // replaces the bits that are set in `compare`
  compare_swap,  // swaps if compare == target; the rest, if compare != target, compare < target, and so on
  swap_if_unequal,
  swap_if_less,
  swap_if_less_or_equal,
  swap_if_greater,
  swap_if_greater_or_equal,
};

enum class Number : std::uint8_t { i8, u8, i16, u16, i32, u32, i64, u64, f32, f64, long_double };

constexpr std::size_t size_of(Number type) {
  if (type == Number::long_double) return sizeof(long double);
  if (type >= Number::f32) return type == Number::f32 ? sizeof(float) : sizeof(double);
  return std::size_t{1} << (static_cast<unsigned>(type) / 2);
}

constexpr bool takes_compare(Op op) { return op >= Op::masked_swap; }

constexpr bool supported(Op op, Number type) {
  return op <= Op::swap_if_greater_or_equal && type <= Number::long_double &&
         (type <= Number::u64 || op < Op::bit_and || op > Op::masked_swap);
}

template <class T>
concept Arithmetic = std::is_arithmetic_v<T> && !std::same_as<T, bool>;

template <Arithmetic T>
constexpr Number number_of() {
  if constexpr (std::integral<T>) {
    return static_cast<Number>(2 * std::countr_zero(sizeof(T)) + (std::is_unsigned_v<T> ? 1 : 0));
  } else if constexpr (std::same_as<T, long double>) {
    return Number::long_double;
  } else {
    return std::same_as<T, float> ? Number::f32 : Number::f64;
  }
}

// An atomic operation on each element of an array, which must be aligned to its elements' size at the target.
// The buffers that it uses all have the array's size. Operands of one element are copied during the call.
struct Update {
  Op op = Op::add;
  Number type = Number::u64;
  ConstBuffer operand{};
  ConstBuffer compare{};  // if takes_compare(op)
  Buffer result{};        // for the values before; leave it empty to fetch nothing
};

}  // namespace sluice
