#include "client/assist.hpp"

#include <poll.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "core/threads.hpp"

namespace sluice::client {
namespace {

constexpr Duration unwatched_interval = std::chrono::milliseconds(1);

// Since Linux 6.12, a thread with a short time slice preempts a computing one when it wakes. Its share of
// the core stays the same, and older kernels ignore the request.
void ask_for_prompt_wakeups() {
  struct {
    std::uint32_t size, policy;
    std::uint64_t flags;
    std::int32_t nice;
    std::uint32_t priority;
    std::uint64_t runtime_ns, deadline_ns, period_ns;
  } attributes{};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0) return;
  if (attributes.policy != SCHED_OTHER) return;
  attributes.runtime_ns = 100'000;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace

// Never destroyed: endpoints may outlive static destructors, and a child must not touch its parent's.
Assist& Assist::of_process() {
  static std::atomic<Assist*> current{nullptr};
  static constexpr auto own = [] {
    Assist* const latest = current.load();
    return latest != nullptr && latest->generation_ == fork_generation() ? latest : nullptr;
  };
  static thread_local Assist* paused = nullptr;
  Assist* seen = current.load();
  if (seen == nullptr || seen->generation_ != fork_generation()) {
    std::unique_ptr<Assist> fresh(new Assist(seen));
    if (current.compare_exchange_strong(seen, fresh.get())) seen = fresh.release();
  }

  static std::once_flag hooks;
  std::call_once(hooks, [] {
    std::atexit([] {
      if (Assist* const assist = own()) assist->process_exits();
    });
    // A child must not inherit a lock, of the log or an allocator, that the thread held in mid-work.
    const auto pause = [] {
      paused = own();
      if (paused != nullptr) paused->mutex_.lock();
    };
    const auto resume = [] {
      if (paused != nullptr) paused->mutex_.unlock();
    };
    pthread_atfork(pause, resume, nullptr);
  });
  return *seen;
}

Assist::Assist(const Assist* parents)
    : parents_(parents), alarm_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) {
  if (!alarm_) fail_system("make a timerfd");
}

// This also clears an alarm that has rung.
void Assist::set_alarm(Instant when) const {
  const itimerspec setting{.it_value = when == never ? timespec{} : to_timespec(when.time_since_epoch())};
  timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

void Assist::add(Assisted& endpoint) {
  const std::lock_guard ordered(membership_);
  const std::lock_guard guard(mutex_);
  wards_.reserve(wards_.size() + 1);
  if (wards_.empty()) {
    const SignalsBlocked blocked;
    try {
      std::atomic<bool> started{false};
      thread_ = std::thread([this, &started] {
        started.store(true);
        run();
      });
      // Starting a thread takes locks too.
      while (!started.load()) std::this_thread::yield();
    } catch (const std::system_error& error) {
      fail_system("start the assist thread", error.code().value());
    }
  }
  wards_.push_back({&endpoint});
  ring();
}

void Assist::remove(Assisted& endpoint) {
  const std::lock_guard ordered(membership_);
  {
    const std::lock_guard guard(mutex_);
    const auto ward =
        std::find_if(wards_.begin(), wards_.end(), [&](const Ward& it) { return it.endpoint == &endpoint; });
    wanted_.clear();
    watch(*ward);
    wards_.erase(ward);
    if (!wards_.empty()) return;
  }
  ring();
  thread_.join();
}

void Assist::process_exits() {
  // Holding this keeps every ward alive and the list as it is.
  const std::unique_lock ordered(membership_, std::try_to_lock);
  if (!ordered) return;
  const Deadline limit = after(default_timeout);
  for (const Ward& ward : wards_) ward.endpoint->process_exits(limit);
}

void Assist::run() {
  prctl(PR_SET_NAME, "sluice-assist");
  ask_for_prompt_wakeups();
  std::array<pollfd, 3> sources{
      {{bell_.descriptor(), POLLIN}, {watcher_.descriptor(), POLLIN}, {alarm_.get(), POLLIN}}};
  for (;;) {
    if (sources[0].revents != 0) bell_.lower();
    std::unique_lock guard(mutex_);
    if (wards_.empty()) return;
    const Instant wake =
        visit_all(sources[1].revents != 0 ? watcher_.wait({}) : std::span<const epoll_event>());
    guard.unlock();
    const timespec length = to_timespec(wake - Clock::now());
    ppoll(sources.data(), sources.size(), wake == never ? nullptr : &length, nullptr);
  }
}

Instant Assist::visit_all(std::span<const epoll_event> ready) {
  const Instant now = Clock::now();
  Instant wake = never;
  Instant alarm = never;
  std::size_t attended = 0;
  for (Ward& ward : wards_) {
    const auto its = [&](const epoll_event& event) { return event.data.u64 == ward.key(); };
    visit(ward, now, std::any_of(ready.begin(), ready.end(), its));
    Instant& earliest = ward.standing_in ? wake : alarm;
    earliest = std::min(earliest, ward.due);
    attended += ward.standing_in ? 0 : 1;
  }
  if (attended_.exchange(attended, std::memory_order_relaxed) != 0 || attended != 0) set_alarm(alarm);
  return wake;
}

void Assist::visit(Ward& ward, Instant now, bool rung) {
  Assisted& endpoint = *ward.endpoint;
  if (ward.standing_in && !endpoint.relieved() && !rung && now < ward.due) return;
  wanted_.clear();
  std::optional<Instant> due = endpoint.attended(now);
  ward.standing_in = !due;
  if (ward.standing_in) due = endpoint.stand_in(wanted_);
  if (!due) ward.standing_in = false;
  ward.due = due.value_or(now + unwatched_interval / 4);
  watch(ward);
}

// A descriptor that is watched slows every arrival, so none is while the application polls.
void Assist::watch(Ward& ward) {
  if (ward.descriptors == wanted_) return;
  for (const int descriptor : ward.descriptors) watcher_.remove(descriptor);
  ward.descriptors.clear();
  for (const int descriptor : wanted_) {
    if (watcher_.add(descriptor, ward.key())) {
      ward.descriptors.push_back(descriptor);
    } else {
      ward.due = std::min(ward.due, Clock::now() + unwatched_interval);
    }
  }
}

}  // namespace sluice::client
