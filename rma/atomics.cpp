#include "rma/atomics.hpp"

#include <array>
#include <atomic>
#include <concepts>
#include <limits>

namespace sluice::rma {
namespace {

__extension__ using Wide = unsigned __int128;

template <class T>
T combine_bits(Op op, T old, T operand, T compare) {
  if constexpr (std::integral<T>) {
    if (op == Op::bit_and) return old & operand;
    if (op == Op::bit_or) return old | operand;
    if (op == Op::bit_xor) return old ^ operand;
    return static_cast<T>((operand & compare) | (old & ~compare));
  } else {
    return old;
  }
}

// What the element becomes.
template <class T>
T combine(Op op, T old, T operand, T compare) {
  // Integers wrap, signed or not.
  using Sum = std::conditional_t<std::integral<T>, std::uint64_t, T>;
  switch (op) {
    case Op::read:
      return old;
    case Op::swap:
      return operand;
    case Op::add:
      return static_cast<T>(static_cast<Sum>(old) + static_cast<Sum>(operand));
    case Op::multiply:
      return static_cast<T>(static_cast<Sum>(old) * static_cast<Sum>(operand));
    case Op::min:
      return operand < old ? operand : old;
    case Op::max:
      return operand > old ? operand : old;
    case Op::logical_and:
      return static_cast<T>(old != 0 && operand != 0);
    case Op::logical_or:
      return static_cast<T>(old != 0 || operand != 0);
    case Op::logical_xor:
      return static_cast<T>((old != 0) != (operand != 0));
    case Op::compare_swap:
      return compare == old ? operand : old;
    case Op::swap_if_unequal:
      return compare != old ? operand : old;
    case Op::swap_if_less:
      return compare < old ? operand : old;
    case Op::swap_if_less_or_equal:
      return compare <= old ? operand : old;
    case Op::swap_if_greater:
      return compare > old ? operand : old;
    case Op::swap_if_greater_or_equal:
      return compare >= old ? operand : old;
    default:
      return combine_bits(op, old, operand, compare);
  }
}

// Sequentially consistent throughout, as the owner's atomics are by default. Each returns the old value.
template <class T>
T update_one(std::byte* at, Op op, T operand, T compare) {
  const std::atomic_ref<T> element(*reinterpret_cast<T*>(at));
  if constexpr (std::integral<T>) {
    if (op == Op::add) return element.fetch_add(operand);
  }
  if (op == Op::swap) return element.exchange(operand);
  T old = element.load();
  while (op != Op::read && !element.compare_exchange_weak(old, combine(op, old, operand, compare))) {
  }
  return old;
}

// std::atomic_ref may take a lock at this size, and a lock is no use between processes. Only the value's own
// bytes are replaced, so that its padding carries nobody's stack to anybody else.
Wide update_one(std::byte* at, Op op, long double operand, long double compare) {
  static_assert(sizeof(long double) == sizeof(Wide));
  constexpr std::size_t value_bytes = std::numeric_limits<long double>::digits == 64 ? 10 : sizeof(Wide);
  for (Wide guess = 0;;) {
    const long double value = combine(op, std::bit_cast<long double>(guess), operand, compare);
    Wide next = guess;
    std::memcpy(&next, &value, value_bytes);
    const Wide found = __sync_val_compare_and_swap(reinterpret_cast<Wide*>(at), guess, next);
    if (std::exchange(guess, found) == found) return found;
  }
}

template <class T>
T take_element(ConstBuffer& from) {
  T value{};
  copy(bytes_of(value), from, sizeof value);
  from.remove_prefix(sizeof value);
  return value;
}

template <class T>
void update_all(std::byte* at, std::size_t size, Step& step) {
  const bool has_source = step.has_source();
  const bool has_compare = step.has_compare();
  for (std::size_t done = 0; done < size; done += sizeof(T)) {
    const T operand = has_source ? take_element<T>(step.source) : T{};
    const T compare = has_compare ? take_element<T>(step.compare) : T{};
    const auto old = update_one(at + done, step.op, operand, compare);
    if (!fetches(step.verb)) continue;
    copy(step.result, bytes_of(old), sizeof old);
    step.result.remove_prefix(sizeof old);
  }
}

}  // namespace

void update(std::byte* at, std::size_t size, Step& step) {
  // In Number's order.
  static constexpr std::array by_type{
      update_all<std::int8_t>,   update_all<std::uint8_t>,  update_all<std::int16_t>,
      update_all<std::uint16_t>, update_all<std::int32_t>,  update_all<std::uint32_t>,
      update_all<std::int64_t>,  update_all<std::uint64_t>, update_all<float>,
      update_all<double>,        update_all<long double>};
  by_type[raw(step.type)](at, size, step);
}

}  // namespace sluice::rma
