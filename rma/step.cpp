#include "rma/step.hpp"

#include "rma/atomics.hpp"

namespace sluice::rma {
namespace {

// A word is stored once, and whole. memcpy may store it twice, and so undo what its owner did on seeing it.
void move_bytes(std::byte* to, const std::byte* from, std::size_t size) {
  switch (size) {
    case 0:
      return;
    case sizeof(std::uint8_t):
      *to = *from;
      return;
    case sizeof(std::uint16_t):
      store(to, load<std::uint16_t>(from));
      return;
    case sizeof(std::uint32_t):
      store(to, load<std::uint32_t>(from));
      return;
    case sizeof(std::uint64_t):
      store(to, load<std::uint64_t>(from));
      return;
    default:
      std::memmove(to, from, size);
  }
}

// Takes the next `size` bytes of the step's buffers, for contiguous bytes of the region.
void perform_run(std::byte* at, std::size_t size, Step& step) {
  if (is_atomic(step.verb)) return update(at, size, step);
  if (step.verb == Verb::put) {
    step.source.contiguous() ? move_bytes(at, step.source.data(), size) : copy({at, size}, step.source, size);
    step.source.remove_prefix(size);
  } else {
    step.result.contiguous() ? move_bytes(step.result.data(), at, size) : copy(step.result, {at, size}, size);
    step.result.remove_prefix(size);
  }
}

}  // namespace

Errc check_shape(const Exposure& region, const Step& step) {
  const Shape shape = *step.shape;
  std::uint64_t reach = step.size;
  if (step.strided()) {
    if (step.size == 0 || step.size % shape.block != 0) return Errc::invalid_argument;
    if (is_atomic(step.verb) && (shape.block | shape.step) % size_of(step.type) != 0) return Errc::misaligned;
    if (__builtin_mul_overflow(step.size / shape.block - 1, shape.step, &reach) ||
        __builtin_add_overflow(reach, shape.block, &reach)) {
      return Errc::out_of_range;
    }
  }
  const bool inside = covers(region, shape.low, shape.high - shape.low) && covers(region, step.offset, reach);
  return inside ? Errc::ok : Errc::out_of_range;
}

void perform_any(std::byte* at, const Step& step) {
  Step rest = step;
  if (!step.strided()) return perform_run(at, step.size, rest);
  const Shape shape = *step.shape;
  for (std::uint64_t index = 0; index < step.size / shape.block; ++index) {
    perform_run(at + index * shape.step, shape.block, rest);
  }
}

}  // namespace sluice::rma
