// An endpoint's sends, receives, reads or writes: where their completions go, and which of them.
// Used under the domain's lock.
#pragma once

#include <cstdint>

#include "provider/completion_queue.hpp"
#include "provider/counter.hpp"
#include "sluice/status.hpp"

namespace sluice::provider {

struct Direction {
  // An operation's flags, with FI_COMPLETION unless the queue was bound for selective completion.
  [[nodiscard]] std::uint64_t with_completion(std::uint64_t flags) const { return flags | unselective; }
  [[nodiscard]] std::uint64_t defaults() const { return with_completion(op_flags); }

  // Why nothing can be posted now, or 0.
  [[nodiscard]] int obstacle() const {
    if (!enabled) [[unlikely]]
      return -FI_EOPBADSTATE;
    return queue->full() ? -FI_EAGAIN : 0;
  }

  void count() const {
    if (counter != nullptr) [[unlikely]]
      counter->add(1);
  }

  // A failure is reported whatever the flags say.
  void fail(Entry entry, Errc cause) const {
    entry.error = fabric_errno(cause);
    entry.cause = cause;
    queue->push() = entry;
    if (counter != nullptr) counter->add_errors(1);
  }

  bool enabled = false;
  CompletionQueue* queue = nullptr;
  Counter* counter = nullptr;
  std::uint64_t op_flags = 0;
  std::uint64_t unselective = FI_COMPLETION;
};

// FI_TAGGED and FI_MSG messages never match each other, so each has a lane.
inline constexpr Lane tagged_lane{0};
inline constexpr Lane untagged_lane{1};
inline constexpr Filter any_untagged{Tag{}, ~std::uint64_t{0}, untagged_lane};

}  // namespace sluice::provider
