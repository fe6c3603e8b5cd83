// A lock that costs the thread which keeps taking it two plain stores. Any other thread pays for both,
// with membarrier(2).
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>

namespace sluice::client {

class BiasedLock {
  // Each thread that was ever favoured keeps a seat, because it may still be about to write to it.
  struct Seat {
    const void* thread = nullptr;
    std::atomic<bool> inside{false};
  };

 public:
  BiasedLock();

  void lock() {
    // Pairs with the release in `favour`.
    Seat* const seat = favoured_.load(std::memory_order_acquire);
    if (seat->thread == __builtin_thread_pointer()) [[likely]] {
      seat->inside.store(true, std::memory_order_relaxed);
      // The membarrier in `revoke` makes this a full fence whenever that matters.
      std::atomic_signal_fence(std::memory_order_seq_cst);
      if (favoured_.load(std::memory_order_relaxed) == seat) [[likely]] {
        holder_ = seat;
        return;
      }
      seat->inside.store(false, std::memory_order_release);
    }
    lock_slowly();
  }

  void unlock() {
    if (holder_ != nullptr) [[likely]] {
      // Pairs with the acquire in `vacated`.
      holder_->inside.store(false, std::memory_order_release);
    } else {
      mutex_.unlock();
    }
  }

  // Never waits, and never earns the caller the bias.
  bool try_lock();

 private:
  void lock_slowly();
  void favour(const void* thread);
  void revoke();
  bool vacated();

  Seat nobody_;
  std::atomic<Seat*> favoured_{&nobody_};
  Seat* holder_ = nullptr;  // null while the mutex is what is held

  // The mutex guards the rest.
  std::mutex mutex_;
  Seat* revoked_ = nullptr;  // whose thread may still be inside
  const void* last_thread_ = nullptr;
  std::uint32_t streak_ = 0;
  bool can_favour_;
  std::array<Seat, 8> seats_;
};

}  // namespace sluice::client
