#include "rma/access.hpp"

#include <algorithm>

namespace sluice::rma {

Errc Cutter::start(const Step& whole, const Target& target, Stride local) {
  rest_ = whole;
  rest_.key = target.key;
  rest_.offset = target.offset;
  stride_ = target.stride;
  extents_ = target.extents;
  if (!well_formed(whole)) return Errc::invalid_argument;
  if (is_set(local) && rest_.size != 0) {
    if (const Errc error = gather(local); error != Errc::ok) return error;
  }
  size_ = rest_.size;
  if (is_atomic(rest_.verb) && size_ == size_of(rest_.type)) {
    const MutableBytes source = std::span(operands_).first(size_);
    const MutableBytes compare = std::span(operands_).last(size_);
    if (rest_.has_source()) copy(source, rest_.source, size_);
    if (rest_.has_compare()) copy(compare, rest_.compare, size_);
    rest_.source = source;
    rest_.compare = compare;
  }
  return measure();
}

Errc Cutter::gather(Stride local) {
  const ConstBuffer whole = rest_.verb == Verb::put ? rest_.source : rest_.result;
  if (is_atomic(rest_.verb) || whole.in_pieces() || local.block == 0 || local.step < local.block ||
      whole.size() < local.block) {
    return Errc::invalid_argument;
  }
  // Room after the last block may be there or not.
  const std::size_t count = (whole.size() - local.block) / local.step + 1;
  if (whole.size() / local.step > count ||
      (whole.size() / local.step == count && whole.size() % local.step != 0))
    return Errc::invalid_argument;
  blocks_.reserve(count);
  // NOLINTNEXTLINE(*-const-cast): iovec has no const form
  auto* const first = const_cast<std::byte*>(whole.data());
  for (std::size_t index = 0; index < count; ++index)
    blocks_.push_back({first + index * local.step, local.block});
  rest_.result = Buffer::from_pieces(blocks_, whole.kind());
  rest_.source = rest_.result;
  rest_.size = rest_.result.size();
  return Errc::ok;
}

// Finds the bounds, and whatever would be refused only after earlier steps had been applied.
Errc Cutter::measure() {
  const std::uint64_t unit = is_atomic(rest_.verb) ? size_of(rest_.type) : 1;
  Bounds bounds{0, size_};
  Errc error = Errc::ok;
  if (is_set(stride_)) {
    error = measure_stride(unit, bounds);
  } else if (!extents_.empty()) {
    error = measure_extents(unit, bounds);
  }
  if (error != Errc::ok) return error;
  if (rest_.offset + bounds.high < bounds.high) return Errc::out_of_range;
  shape_ = {.low = rest_.offset + bounds.low, .high = rest_.offset + bounds.high};
  return Errc::ok;
}

Errc Cutter::measure_stride(std::uint64_t unit, Bounds& bounds) {
  if (!extents_.empty() || stride_.block == 0 || size_ % stride_.block != 0) return Errc::invalid_argument;
  if ((stride_.block | stride_.step) % unit != 0) return Errc::misaligned;
  if (size_ != 0 && (__builtin_mul_overflow(size_ / stride_.block - 1, stride_.step, &bounds.high) ||
                     __builtin_add_overflow(bounds.high, stride_.block, &bounds.high))) {
    return Errc::out_of_range;
  }
  if (size_ == 0 || stride_.block == stride_.step) stride_ = {};
  return Errc::ok;
}

Errc Cutter::measure_extents(std::uint64_t unit, Bounds& bounds) {
  skip_empty_extents();
  bounds = {extents_.empty() ? 0 : extents_.front().offset, 0};
  std::uint64_t total = 0;
  for (const Extent& extent : extents_) {
    if (extent.size == 0) continue;
    if (__builtin_add_overflow(total, extent.size, &total)) return Errc::invalid_argument;
    if (((extent.offset - extents_.front().offset) | extent.size) % unit != 0) return Errc::misaligned;
    if (extent.offset + extent.size < extent.size) return Errc::out_of_range;
    bounds = {std::min(bounds.low, extent.offset), std::max(bounds.high, extent.offset + extent.size)};
  }
  return total == size_ ? Errc::ok : Errc::invalid_argument;
}

void Cutter::skip_empty_extents() {
  while (!extents_.empty() && extents_.front().size == into_extent_) {
    extents_ = extents_.subspan(1);
    into_extent_ = 0;
  }
}

std::uint64_t Cutter::remote_run() const {
  if (!extents_.empty()) return extents_.front().size - into_extent_;
  return stride_.block == 0 ? rest_.size : stride_.block - (size_ - rest_.size) % stride_.block;
}

std::uint64_t Cutter::run() const {
  if (is_atomic(rest_.verb) || rest_.size == 0) return 0;
  const std::size_t here =
      rest_.verb == Verb::put ? rest_.source.run_at(0).size() : rest_.result.run_at(0).size();
  return std::min<std::uint64_t>(here, remote_run());
}

const Step& Cutter::peek(std::uint64_t most) {
  const std::uint64_t done = size_ - rest_.size;
  step_ = rest_;
  step_.size = std::min(most, remote_run());
  shape_.block = shape_.step = 0;
  if (!extents_.empty()) {
    step_.offset += extents_.front().offset + into_extent_;
  } else if (stride_.block == 0) {
    step_.offset += done;
  } else {
    step_.offset += done / stride_.block * stride_.step + done % stride_.block;
    const std::uint64_t blocks = std::min(most, rest_.size) / stride_.block;
    if (done % stride_.block == 0 && blocks > 1) {
      step_.size = blocks * stride_.block;
      shape_.block = stride_.block;
      shape_.step = stride_.step;
    }
  }
  step_.last = step_.size == rest_.size;
  step_.shape = done == 0 && step_.last && shape_.block == 0 ? nullptr : &shape_;
  return step_;
}

void Cutter::advance() {
  started_ = true;
  rest_.size -= step_.size;
  if (rest_.has_source()) rest_.source.remove_prefix(step_.size);
  if (rest_.has_compare()) rest_.compare.remove_prefix(step_.size);
  if (fetches(rest_.verb)) rest_.result.remove_prefix(step_.size);
  into_extent_ += step_.size;
  skip_empty_extents();
}

}  // namespace sluice::rma
