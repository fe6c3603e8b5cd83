#include "client/biased_lock.hpp"

#include <sched.h>

#include "core/membarrier.hpp"

namespace sluice::client {
namespace {

// Taking the mutex this often costs about as much as one revocation.
constexpr std::uint32_t streak_to_favour = 256;

}  // namespace

// Where a sandbox forbids membarrier, this is a plain mutex.
BiasedLock::BiasedLock() : can_favour_(membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)) {}

void BiasedLock::lock_slowly() {
  mutex_.lock();
  revoke();
  while (!vacated()) sched_yield();
  holder_ = nullptr;
  const void* const thread = __builtin_thread_pointer();
  streak_ = thread == last_thread_ ? streak_ + 1 : 0;
  last_thread_ = thread;
  if (streak_ >= streak_to_favour && can_favour_) favour(thread);
}

bool BiasedLock::try_lock() {
  if (favoured_.load(std::memory_order_relaxed)->inside.load(std::memory_order_relaxed)) return false;
  if (!mutex_.try_lock()) return false;
  revoke();
  if (!vacated()) {
    mutex_.unlock();
    return false;
  }
  holder_ = nullptr;
  streak_ = 0;
  return true;
}

void BiasedLock::favour(const void* thread) {
  streak_ = 0;
  for (Seat& seat : seats_) {
    if (seat.thread == nullptr) seat.thread = thread;
    if (seat.thread == thread) return favoured_.store(&seat, std::memory_order_release);
  }
}

void BiasedLock::revoke() {
  if (favoured_.load(std::memory_order_relaxed) == &nobody_) return;
  revoked_ = favoured_.exchange(&nobody_);
  // From here on, the favoured thread either shows as inside or sees that it has lost the bias.
  membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
}

bool BiasedLock::vacated() {
  if (revoked_ != nullptr && revoked_->inside.load(std::memory_order_acquire)) return false;
  revoked_ = nullptr;
  return true;
}

}  // namespace sluice::client
