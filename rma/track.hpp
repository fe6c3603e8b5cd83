// What an origin has under way on one peer. All of it travels on one channel, both ways.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <vector>

#include "core/backlog.hpp"
#include "core/list.hpp"
#include "rma/access.hpp"
#include "rma/executor.hpp"
#include "rma/put_batch.hpp"

namespace sluice::rma {

// A request that has been sent.
struct Pending {
  enum class Role : std::uint8_t {
    answered,
    quiet,   // nobody waits for it, so a flush reports its failure
    posted,  // a whole operation, and `word` is its Context
    part,    // of the Access that `word` names, if that is still there
  };

  Role role = Role::answered;
  Verb verb = Verb::put;
  bool bulk = false;
  bool notifies = false;
  std::uint64_t word = 0;
  std::uint64_t size = 0;
  Buffer local{};  // where a result goes, or what is left of a bulk put
  Cookie fetch{};  // of a bulk get
};

// Requests from the oldest unanswered to the newest, by serial. It grows as needed.
class PendingRing {
 public:
  explicit PendingRing(Serial first) : head_(first), tail_(first) {}

  [[nodiscard]] Serial head() const { return head_; }
  [[nodiscard]] Serial tail() const { return tail_; }
  [[nodiscard]] std::size_t size() const { return tail_ - head_; }

  Pending& push() {
    if (size() == slots_.size()) [[unlikely]] {
      grow();
    }
    return at(tail_++);
  }

  // Null unless the request is unanswered. Safe for any value.
  Pending* find(Serial serial) {
    return serial - head_ < size() && at(serial).role != Pending::Role::answered ? &at(serial) : nullptr;
  }

  void drop_answered() {
    while (head_ != tail_ && at(head_).role == Pending::Role::answered) ++head_;
  }

 private:
  Pending& at(Serial serial) { return slots_[serial & mask_]; }

  [[gnu::noinline]] void grow() {
    std::vector<Pending> larger(std::max<std::size_t>(2 * slots_.size(), 4));
    const auto mask = static_cast<Serial>(larger.size() - 1);
    for (Serial serial = head_; serial != tail_; ++serial) larger[serial & mask] = at(serial);
    slots_ = std::move(larger);
    mask_ = mask;
  }

  std::vector<Pending> slots_;
  Serial mask_ = 0;
  Serial head_;
  Serial tail_;
};

struct Busy : Hook {};       // it has something to send
struct Unflushed : Hook {};  // it may have something to wait for, or to report

struct Track : Busy, Unflushed {
  struct Terms {
    Peer peer{};
    Carrier* carrier = nullptr;
    BulkCarrier* bulk = nullptr;
    ChannelId channel{};
    std::size_t inline_bytes = 0;        // larger runs go in bulk
    std::uint64_t* allowance = nullptr;  // of messages, which notices draw on
    const Regions* own = nullptr;        // if the peer is the origin itself
    Serial first_serial = 0;
  };

  struct Waiting {
    AccessId access{};
    bool fence = false;  // it holds for those behind, even if this one is abandoned
  };

  struct Flush {
    AccessId access{};
    Serial mark = 0;  // it waits for the requests before this
  };

  explicit Track(const Terms& agreed) : terms(agreed), pending(agreed.first_serial) {}

  Terms terms;
  PendingRing pending;
  std::size_t result_bytes = 0;
  std::size_t bulk = 0;
  bool fence = false;  // before the next operation

  Errc unreported = Errc::ok;

  // These may name accesses that have gone.
  std::deque<Waiting> queue;     // with steps to issue
  std::deque<AccessId> notices;  // with a notice to send, once applied
  std::deque<Flush> flushes;
  PutBatch batch;   // it leaves by the next poll
  Backlog control;  // batches, bulk requests and releases
};

}  // namespace sluice::rma
