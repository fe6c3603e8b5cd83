// A step is as much of a one-sided operation as is checked and carried out at once. Whoever can reach the
// region does that with these two functions: the target's endpoint, its daemon, or an origin on its host.
#pragma once

#include <cstdint>

#include "core/carrier.hpp"

namespace sluice::rma {

enum class Verb : std::uint8_t { put, get, update, fetching_update };

constexpr bool fetches(Verb verb) { return verb == Verb::get || verb == Verb::fetching_update; }
constexpr bool is_atomic(Verb verb) { return verb >= Verb::update; }

// What a step needs to know if it is not the whole of a contiguous operation.
struct [[gnu::packed]] Shape {
  // The whole operation lies between these, and no step of it is carried out unless all could be.
  std::uint64_t low = 0;
  std::uint64_t high = 0;
  // As in Stride. The step is then whole blocks.
  std::uint64_t block = 0;
  std::uint64_t step = 0;
};

struct Step {
  Verb verb = Verb::put;
  Op op = Op::read;
  Number type = Number::u8;
  bool last = true;  // of its operation
  Key key{};
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  const Shape* shape = nullptr;
  // Those that the verb and the op use have at least `size` bytes.
  ConstBuffer source{};
  ConstBuffer compare{};
  Buffer result{};

  [[nodiscard]] bool has_source() const { return verb == Verb::put || (is_atomic(verb) && op != Op::read); }
  [[nodiscard]] bool has_compare() const { return is_atomic(verb) && takes_compare(op); }
  [[nodiscard]] bool strided() const { return shape != nullptr && shape->block != 0; }
};

constexpr bool covers(const Exposure& region, std::uint64_t offset, std::uint64_t size) {
  return offset >= region.base && size <= region.size && offset - region.base <= region.size - size;
}

// As a number, since a region may be the whole address space, and start at null.
inline std::byte* address_of(const Exposure& region, std::uint64_t offset) {
  return std::bit_cast<std::byte*>(std::bit_cast<std::uintptr_t>(region.data) + (offset - region.base));
}

inline std::byte* start_of(const Exposure& region, const Step& step) {
  return address_of(region, step.offset);
}

Errc check_shape(const Exposure& region, const Step& step);

constexpr Rights rights_that_allow(const Step& step) {
  if (!is_atomic(step.verb)) return step.verb == Verb::get ? Rights::read : Rights::write;
  // The widest type is read by an instruction that writes.
  return step.op == Op::read && step.type != Number::long_double ? Rights::atomic | Rights::read
                                                                 : Rights::atomic;
}

// Why the step may not be carried out. It is safe for any values, if the op and the type are supported.
inline Errc check(const Exposure& region, const Step& step) {
  if ((raw(region.rights) & raw(rights_that_allow(step))) == 0) return Errc::access_denied;
  if (step.shape != nullptr) [[unlikely]] {
    if (const Errc error = check_shape(region, step); error != Errc::ok) return error;
  } else if (!covers(region, step.offset, step.size)) {
    return Errc::out_of_range;
  }
  const auto address = reinterpret_cast<std::uintptr_t>(start_of(region, step));
  return is_atomic(step.verb) && (address & (size_of(step.type) - 1)) != 0 ? Errc::misaligned : Errc::ok;
}

bool perform_any(const Exposure& region, const Step& step);

// The step has passed `check`. It can fail only on a device's memory.
[[nodiscard]] inline bool perform(const Exposure& region, const Step& step) {
  if (step.verb == Verb::put && step.size == sizeof(std::uint64_t) && step.shape == nullptr &&
      step.source.contiguous() && region.kind == MemoryKind::host) {
    store(start_of(region, step), load<std::uint64_t>(step.source.data()));
    return true;
  }
  return perform_any(region, step);
}

}  // namespace sluice::rma
