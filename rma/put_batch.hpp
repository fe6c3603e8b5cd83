// Small puts to one region, gathered into one record while the peer has plenty to work on anyway. Each then
// costs five bytes beside its own, and not twenty-four.
#pragma once

#include <cstdint>
#include <vector>

#include "core/backlog.hpp"
#include "rma/record.hpp"

namespace sluice::rma {

class PutBatch {
 public:
  static constexpr std::size_t largest_put = 128;

  [[nodiscard]] bool empty() const { return size_ == 0; }

  // Whether a contiguous put can join those that it holds.
  [[nodiscard]] bool takes(Serial serial, const Step& step) const {
    const auto distance = static_cast<std::int64_t>(step.offset - first_.offset);
    return empty() ||
           (serial == next_ && step.key == first_.key && distance == static_cast<std::int32_t>(distance) &&
            size_ + sizeof(record::Put) + step.size <= capacity);
  }

  void add(Serial serial, const Step& step) {
    if (empty()) {
      bytes_.resize(capacity);
      first_ = {serial, step.key, step.offset};
    }
    std::byte* to = store(&bytes_[size_], static_cast<std::int32_t>(step.offset - first_.offset));
    to = store(to, static_cast<std::uint8_t>(step.size));
    copy({to, step.size}, step.source, step.size);
    size_ += sizeof(record::Put) + step.size;
    next_ = serial + 1;
  }

  void move_to(Backlog& backlog) {
    const auto size = static_cast<std::uint16_t>(record_size<record::Request> + size_);
    std::byte* const to = store(backlog.append(size), RecordHeader{raw(RecordKind::puts), {}, size});
    std::memcpy(store(to, first_), bytes_.data(), std::exchange(size_, 0));
  }

 private:
  static constexpr std::size_t capacity = 2048;

  std::vector<std::byte> bytes_;
  std::size_t size_ = 0;
  record::Request first_;
  Serial next_ = 0;
};

}  // namespace sluice::rma
