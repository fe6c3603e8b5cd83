#include "provider/waitable.hpp"

#include <algorithm>
#include <chrono>

#include "provider/completion_queue.hpp"
#include "provider/counter.hpp"
#include "provider/endpoint.hpp"

namespace sluice::provider {
namespace {

// Longer than a round trip, so that a request and its reply cost no sleep.
constexpr std::chrono::microseconds polling_time{100};

}  // namespace

Waitable* Waitable::of(fid* handle) {
  if (handle != nullptr && handle->fclass == FI_CLASS_CQ) return &object_of<CompletionQueue>(handle);
  if (handle != nullptr && handle->fclass == FI_CLASS_CNTR) return &object_of<Counter>(handle);
  return nullptr;
}

Waitable::Waitable(Lock& guard, Users& holders, fi_wait_obj kind) : guard_(guard), holders_(holders) {
  if (kind != FI_WAIT_NONE) bell_.emplace();
}

void Waitable::attach(Endpoint& endpoint) {
  std::size_t& bindings = bindings_[&endpoint];
  if (bindings == 0) {
    endpoints_.reserve(endpoints_.size() + 1);
    if (watched_) watched_->add(endpoint.descriptor());
    endpoints_.push_back(&endpoint);
    wake();
  }
  ++bindings;
}

void Waitable::detach(Endpoint& endpoint) {
  if (--bindings_[&endpoint] != 0) return;
  bindings_.erase(&endpoint);
  std::erase(endpoints_, &endpoint);
  if (watched_) watched_->remove(endpoint.descriptor());
}

void Waitable::progress() {
  for (Endpoint* endpoint : endpoints_) endpoint->progress();
}

int Waitable::try_wait() {
  if (!can_wait()) return -FI_EINVAL;
  const std::lock_guard guard(guard_);
  return arm() && !has_news() ? 0 : -FI_EAGAIN;
}

int Waitable::control(int command, void* argument) {
  return can_wait() ? describe_wait_object(descriptor(), command, argument) : -FI_ENODATA;
}

bool Waitable::wait_until(const std::function<bool()>& done, int timeout) {
  const Deadline limit = deadline_of(timeout);
  Deadline drowsy = after(polling_time);
  while (!done()) {
    progress();
    if (done()) break;
    const Deadline now = Deadline::clock::now();
    if (now >= limit) return false;
    if (now < drowsy || !can_wait() || !arm() || done()) {
      const Unlocked others_turn(guard_);
      continue;
    }
    const Descriptor& watched = descriptor();
    ++sleepers_;
    {
      const Unlocked unlocked(guard_);
      watched.sleep(limit);
    }
    --sleepers_;
    drowsy = after(polling_time);
  }
  return true;
}

const Descriptor& Waitable::descriptor() {
  if (watched_) return *watched_;
  try {
    watched_.emplace().add(bell_->get());
    for (const Endpoint* endpoint : endpoints_) watched_->add(endpoint->descriptor());
  } catch (...) {
    watched_.reset();
    throw;
  }
  return *watched_;
}

bool Waitable::arm() {
  // The bell was rung for threads that have yet to wake. Silencing it now would leave them asleep.
  if (!armed_ && sleepers_ != 0) return false;
  bell_->silence();
  armed_ = true;
  return std::all_of(endpoints_.begin(), endpoints_.end(),
                     [](Endpoint* endpoint) { return endpoint->arm(); });
}

void Waitable::ring() {
  armed_ = false;
  bell_->ring();
}

}  // namespace sluice::provider
