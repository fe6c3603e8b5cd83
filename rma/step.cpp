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

bool transfer(const Buffer& to, const ConstBuffer& from, std::size_t size) {
  if (!to.contiguous() || !from.contiguous()) return copy_pieces(to, from, size);
  move_bytes(to.data(), from.data(), size);
  return true;
}

// Takes the next bytes of the step's buffers, for a run of the region.
bool perform_run(const Buffer& run, Step& step) {
  bool moved = true;
  if (is_atomic(step.verb)) {
    update(run.data(), run.size(), step);
  } else if (step.verb == Verb::put) {
    moved = transfer(run, step.source, run.size());
    step.source.remove_prefix(run.size());
  } else {
    moved = transfer(step.result, run, run.size());
    step.result.remove_prefix(run.size());
  }
  return moved;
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

bool perform_any(const Exposure& region, const Step& step) {
  std::byte* const at = start_of(region, step);
  Step rest = step;
  if (!step.strided()) return perform_run({at, step.size, region.kind}, rest);
  const Shape shape = *step.shape;
  for (std::uint64_t index = 0; index < step.size / shape.block; ++index) {
    if (!perform_run({at + index * shape.step, shape.block, region.kind}, rest)) return false;
  }
  return true;
}

}  // namespace sluice::rma
