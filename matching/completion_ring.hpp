// Completions that the application has yet to poll, oldest first. It grows as needed.
#pragma once

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "sluice/status.hpp"

namespace sluice::matching {

class CompletionRing {
 public:
  [[nodiscard]] bool empty() const { return head_ == tail_; }
  [[nodiscard]] std::size_t notices() const { return notices_; }
  [[nodiscard]] std::size_t departures() const { return departures_; }

  // The caller fills in every field of the status.
  [[gnu::always_inline]] Status& push(Completion::Kind kind, Context context) {
    Completion& completion = lent_ != lent_end_ ? *lent_++ : append(kind);
    completion.kind = kind;
    completion.context = context;
    return completion.status;
  }

  // As `pop` after `work()`, except that what completes meanwhile is written straight to its place.
  template <class Work>
  std::size_t pop_after(std::span<Completion> into, Work work) {
    if (!empty()) {
      // While there are more than the caller can take, what it sends in return is left to gather.
      if (into.empty() || tail_ - head_ <= into.size()) work();
      return pop(into);
    }
    lent_ = into.data();
    lent_end_ = into.data() + into.size();
    const absl::Cleanup give_back = [this] { lent_ = lent_end_; };
    work();
    return static_cast<std::size_t>(lent_ - into.data());
  }

  std::size_t pop(std::span<Completion> into) {
    const std::size_t count = std::min(into.size(), tail_ - head_);
    for (Completion& completion : into.first(count)) {
      completion = slots_[head_++ & mask_];
      if (completion.kind == Completion::Kind::departure) --departures_;
      if (completion.kind == Completion::Kind::notice) --notices_;
    }
    // Starting over keeps a ring that was once long within the cache.
    if (empty()) head_ = tail_ = 0;
    return count;
  }

 private:
  [[gnu::noinline]] Completion& append(Completion::Kind kind) {
    if (tail_ - head_ > mask_) grow();
    if (kind == Completion::Kind::departure) ++departures_;
    if (kind == Completion::Kind::notice) ++notices_;
    return slots_[tail_++ & mask_];
  }

  [[gnu::noinline]] void grow() {
    std::rotate(slots_.begin(), slots_.begin() + static_cast<std::ptrdiff_t>(head_ & mask_), slots_.end());
    head_ = 0;
    tail_ = slots_.size();
    slots_.resize(2 * tail_);
    mask_ = slots_.size() - 1;
  }

  Completion* lent_ = nullptr;
  Completion* lent_end_ = nullptr;
  std::vector<Completion> slots_ = std::vector<Completion>(16);
  std::size_t mask_ = 15;
  std::size_t head_ = 0;
  std::size_t tail_ = 0;
  std::size_t departures_ = 0;
  std::size_t notices_ = 0;
};

}  // namespace sluice::matching
