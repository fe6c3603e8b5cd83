#include "mgmt/janitor.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <ctime>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>
#include <variant>

namespace sluice::mgmt {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t most_sockets = 8;
constexpr std::size_t most_of_a_user = 64;

constexpr Duration counts_as_hung = 50ms;
constexpr Duration look_interval = 200us;
constexpr Duration idle_life = 1s;

using Litter = std::variant<ipc::UnixSocket, Fd, ipc::Segment>;

// Keeps signalling this thread while it lives, which ends most waits in the kernel, lingering among them.
class Impatience {
 public:
  Impatience() {
    std::signal(SIGURG, [](int) {});
    sigevent event{.sigev_signo = SIGURG, .sigev_notify = SIGEV_THREAD_ID};
    event._sigev_un._tid = gettid();
    made_ = timer_create(CLOCK_MONOTONIC, &event, &timer_) == 0;
    const itimerspec often{to_timespec(1ms), to_timespec(1ms)};
    if (made_) timer_settime(timer_, 0, &often, nullptr);
  }
  Impatience(const Impatience&) = delete;
  Impatience& operator=(const Impatience&) = delete;
  ~Impatience() {
    if (made_) timer_delete(timer_);
  }

 private:
  timer_t timer_{};
  bool made_ = false;
};

// To unmap it all at once would keep the other threads from mapping anything meanwhile.
void drop_pages(MutableBytes bytes) {
  constexpr std::size_t step = 16 << 20;
  for (; bytes.size() > step; bytes = bytes.subspan(step)) madvise(bytes.data(), step, MADV_DONTNEED);
}

void dispose_of(Litter litter) {
  if (const auto* const memory = std::get_if<ipc::Segment>(&litter)) drop_pages(memory->bytes());
  const Impatience impatience;
  litter = Fd();
}

}  // namespace

// Its threads share it, since one may never return.
class Janitor::Bin : public std::enable_shared_from_this<Bin> {
 public:
  explicit Bin(std::size_t most_threads) : most_threads_(most_threads) {}

  void add(Litter litter) {
    const std::scoped_lock lock(mutex_);
    if (waiting_.empty()) moved_ = Clock::now();
    waiting_.push_back(std::move(litter));
    filled_.notify_one();
  }

  [[nodiscard]] std::size_t size() const {
    const std::scoped_lock lock(mutex_);
    return waiting_.size();
  }

  [[nodiscard]] bool unused() const {
    const std::scoped_lock lock(mutex_);
    return waiting_.empty() && threads_ == 0;
  }

  Instant tend(Instant now) {
    const std::scoped_lock lock(mutex_);
    if (waiting_.empty()) return never;
    const bool hung = now - moved_ > counts_as_hung;
    if (threads_ == 0 || (hung && closing_ == threads_ && threads_ < most_threads_)) hire();
    return now + (hung ? counts_as_hung : look_interval);
  }

 private:
  void hire() {
    try {
      std::thread([self = shared_from_this()] { self->work(); }).detach();
      ++threads_;
    } catch (const std::system_error&) {
      return;  // the next `tend` tries again
    }
  }

  void work() {
    pthread_setname_np(pthread_self(), "sluiced-close");
    std::unique_lock lock(mutex_);
    while (filled_.wait_for(lock, idle_life, [&] { return !waiting_.empty(); })) {
      Litter litter = std::move(waiting_.front());
      waiting_.pop_front();
      moved_ = Clock::now();
      ++closing_;
      lock.unlock();
      dispose_of(std::move(litter));
      lock.lock();
      --closing_;
    }
    --threads_;
  }

  std::size_t most_threads_;
  mutable std::mutex mutex_;
  std::condition_variable filled_;
  std::deque<Litter> waiting_;
  Instant moved_{};
  std::size_t threads_ = 0;
  std::size_t closing_ = 0;
};

std::shared_ptr<Janitor::Bin> Janitor::make_bin(std::size_t most_threads) {
  return std::make_shared<Bin>(most_threads);
}

Janitor::Bin& Janitor::bin_of(uid_t user) {
  std::shared_ptr<Bin>& bin = by_user_[user];
  if (bin == nullptr) bin = make_bin(1);
  return *bin;
}

void Janitor::hang_up(ipc::UnixSocket socket) {
  if (!socket) return;
  shutdown(socket.descriptor(), SHUT_RDWR);
  sockets_->add(std::move(socket));
}

void Janitor::discard(uid_t user, Fd descriptor) {
  if (descriptor) bin_of(user).add(std::move(descriptor));
}

void Janitor::discard(uid_t user, ipc::Segment memory) {
  if (memory) bin_of(user).add(std::move(memory));
}

bool Janitor::behind() const { return sockets_->size() >= most_sockets; }

bool Janitor::behind(uid_t user) const {
  const auto found = by_user_.find(user);
  return found != by_user_.end() && found->second->size() >= most_of_a_user;
}

std::size_t Janitor::backlog() const {
  std::size_t count = sockets_->size();
  for (const auto& [user, bin] : by_user_) count += bin->size();
  return count;
}

Instant Janitor::tend(Instant now) {
  std::erase_if(by_user_, [](const auto& entry) { return entry.second->unused(); });
  Instant again = sockets_->tend(now);
  for (const auto& [user, bin] : by_user_) again = std::min(again, bin->tend(now));
  return again;
}

}  // namespace sluice::mgmt
