#include "tests/rma/model.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <numeric>

namespace sluice::test {
namespace {

using Kind = Completion::Kind;

// The operations that the model draws on, in terms of bits.
constexpr std::array modelled_ops{Op::read,    Op::swap,   Op::add,     Op::min,         Op::max,
                                  Op::bit_and, Op::bit_or, Op::bit_xor, Op::masked_swap, Op::compare_swap};

std::uint64_t apply(Op op, std::uint64_t old, std::uint64_t operand, std::uint64_t compare) {
  const std::array results{old,
                           operand,
                           old + operand,
                           std::min(old, operand),
                           std::max(old, operand),
                           old & operand,
                           old | operand,
                           old ^ operand,
                           old ^ ((old ^ operand) & compare),
                           old == compare ? operand : old};
  return results.at(std::ranges::find(modelled_ops, op) - modelled_ops.begin());
}

std::uint64_t word_at(const std::byte* bytes, std::size_t size) {
  std::uint64_t word = 0;
  std::memcpy(&word, bytes, size);
  return word;
}

}  // namespace

Model::Model(std::uint64_t seed, std::size_t origins, std::size_t operations)
    : random_(seed), memory_(origins * area_size + sizeof counted_), plans_(origins) {
  for (std::size_t origin = 0; origin < origins; ++origin) {
    unfenced_.clear();
    for (std::size_t count = 0; count < operations; ++count) add(origin);
  }
  std::memcpy(&memory_[origins * area_size], &counted_, sizeof counted_);
}

std::vector<std::byte> Model::noise(std::size_t size) {
  std::vector<std::byte> bytes(size);
  for (std::size_t at = 0; at < size; at += sizeof(std::uint64_t)) {
    const std::uint64_t word = random_();
    std::memcpy(&bytes[at], &word, std::min(sizeof word, size - at));
  }
  return bytes;
}

void Model::add(std::size_t origin) {
  Planned& planned = plans_[origin].emplace_back();
  planned.kind = std::array{Kind::put, Kind::get, Kind::atomic}[below(3)];
  planned.options.more = below(4) == 0;
  if (below(5) == 0) planned.options.notice = Notice{Tag{plans_[origin].size()}};
  if (below(5) == 0) {
    planned.kind = Kind::atomic;
    planned.counts = true;
    planned.target.offset = memory_.size() - sizeof counted_;
    planned.local.resize(sizeof counted_);
    planned.local[0] = std::byte{1};
    planned.result.resize(sizeof counted_);
    planned.update = {.operand = planned.local, .result = planned.result};
    ++counted_;
    return;
  }

  planned.update.type = std::array{Number::u8, Number::u16, Number::u32, Number::u64}[below(4)];
  const std::vector<std::uint64_t> offsets =
      place(planned, origin, planned.kind == Kind::atomic ? size_of(planned.update.type) : 1);
  if (!offsets.empty()) {
    const auto [low, high] = std::ranges::minmax(offsets);
    planned.options.fence =
        std::ranges::any_of(unfenced_, [&, low = low, high = high](const Unfenced& other) {
          return other.low <= high && low <= other.high &&
                 (other.kind != planned.kind || other.kind == Kind::put);
        });
    if (planned.options.fence) unfenced_.clear();
    unfenced_.push_back({low, high, planned.kind});
    // Only the last eight bytes, or fewer, are then out of range.
    if (below(12) == 0) {
      planned.target.offset += (memory_.size() - high + 7) / 8 * 8;
      planned.error = Errc::out_of_range;
    }
  }
  planned.options.local = planned.error == Errc::ok && below(3) == 0;
  planned.kind == Kind::atomic ? accumulate(planned, offsets) : transfer(planned, offsets);
}

std::vector<std::uint64_t> Model::place(Planned& planned, std::size_t origin, std::size_t unit) {
  constexpr std::array<std::size_t, 7> bounds{2, 3, 40, 300, 3000, 20'000, 60'000};
  const auto some_size = [&] { return below(bounds[below(bounds.size())] / unit + 2) * unit; };
  const std::uint64_t start = origin * area_size + below(area_size / 8 / unit) * unit;
  planned.target.offset = start;
  std::vector<Extent> extents{{0, some_size()}};
  if (const std::uint64_t shape = below(4); shape == 0) {
    const std::uint64_t block = some_size() + unit;
    planned.target.stride = {block, block + below(9) * unit};
    extents.resize(below(std::min<std::uint64_t>(4000, area_size / 4 / planned.target.stride.step)) + 1);
    for (std::size_t index = 0; index < extents.size(); ++index)
      extents[index] = {index * planned.target.stride.step, block};
  } else if (shape == 1) {
    for (std::uint64_t more = below(5); more != 0; --more)
      extents.push_back({extents.back().offset + extents.back().size + below(9) * unit, some_size()});
    std::ranges::shuffle(extents, random_);
    planned.extents = extents;
    planned.target.extents = planned.extents;
  }
  std::vector<std::uint64_t> offsets;
  for (const Extent& extent : extents) {
    offsets.resize(offsets.size() + extent.size);
    std::iota(offsets.end() - static_cast<std::ptrdiff_t>(extent.size), offsets.end(), start + extent.offset);
  }
  return offsets;
}

// A local buffer of `size` bytes inside `bytes`: whole, in pieces or strided. `places` gets each byte's
// index.
Buffer Model::scatter(Planned& planned, std::vector<std::byte>& bytes, std::size_t size,
                      std::vector<std::size_t>& places) {
  const std::uint64_t shape = size == 0 ? 2 : below(4);
  const std::size_t block = shape == 0 ? std::gcd(size, 24) : shape == 1 ? below(size) + 1 : size;
  constexpr std::size_t gap = 3;
  bytes = noise(size == 0 ? 0 : size + (size - 1) / block * gap);
  places.resize(size);
  for (std::size_t index = 0; index < size; ++index) places[index] = index + index / block * gap;
  if (shape == 0) planned.options.local_stride = {block, block + gap};
  if (shape != 1) return bytes;
  for (std::size_t at = 0; at < size; at += block)
    planned.pieces.push_back({&bytes[places[at]], std::min(block, size - at)});
  return Buffer::from_pieces(planned.pieces);
}

void Model::transfer(Planned& planned, const std::vector<std::uint64_t>& offsets) {
  std::vector<std::size_t> places;
  if (planned.kind == Kind::put) {
    planned.update.operand = scatter(planned, planned.local, offsets.size(), places);
  } else {
    planned.update.result = scatter(planned, planned.result, offsets.size(), places);
    planned.expected = planned.result;
  }
  for (std::size_t index = 0; planned.error == Errc::ok && index < offsets.size(); ++index) {
    if (planned.kind == Kind::put) {
      memory_[offsets[index]] = planned.local[places[index]];
    } else {
      planned.expected[places[index]] = memory_[offsets[index]];
    }
  }
}

void Model::accumulate(Planned& planned, const std::vector<std::uint64_t>& offsets) {
  Update& update = planned.update;
  const std::size_t unit = size_of(update.type);
  update.op = modelled_ops[below(modelled_ops.size())];
  planned.local = noise(offsets.size());
  planned.compare = noise(offsets.size());
  if (update.op == Op::read || below(2) == 0) planned.expected = planned.result = noise(offsets.size());
  update.operand = planned.local;
  update.compare = planned.compare;
  update.result = planned.result;
  for (std::size_t at = 0; planned.error == Errc::ok && at < offsets.size(); at += unit) {
    std::byte* const element = &memory_[offsets[at]];
    if (update.op == Op::compare_swap && below(2) == 0) std::memcpy(&planned.compare[at], element, unit);
    if (!planned.result.empty()) std::memcpy(&planned.expected[at], element, unit);
    const std::uint64_t value = apply(update.op, word_at(element, unit), word_at(&planned.local[at], unit),
                                      word_at(&planned.compare[at], unit));
    std::memcpy(element, &value, unit);
  }
}

std::vector<Tag> Model::notices(std::size_t origin) const {
  std::vector<Tag> tags;
  for (const Planned& planned : plans_[origin]) {
    if (planned.options.notice && planned.error == Errc::ok) tags.push_back(planned.options.notice->tag);
  }
  return tags;
}

void Model::verify(const std::byte* region) const {
  std::vector<std::uint64_t> seen;
  for (const std::deque<Planned>& plan : plans_) {
    const std::size_t first = seen.size();
    for (std::size_t index = 0; index < plan.size(); ++index) {
      if (plan[index].counts) {
        seen.push_back(word_at(plan[index].result.data(), sizeof counted_));
      } else {
        ASSERT_TRUE(plan[index].result == plan[index].expected) << "the result of operation " << index;
      }
    }
    EXPECT_TRUE(std::is_sorted(seen.begin() + static_cast<std::ptrdiff_t>(first), seen.end()));
  }
  std::vector<std::uint64_t> each_once(counted_);
  std::iota(each_once.begin(), each_once.end(), 0);
  std::ranges::sort(seen);
  EXPECT_EQ(seen, each_once);
  EXPECT_EQ(std::memcmp(memory_.data(), region, memory_.size()), 0);
}

}  // namespace sluice::test
