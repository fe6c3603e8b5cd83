// The process's one assist thread. It drives each endpoint that the application has stopped calling.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "core/signal.hpp"
#include "core/time.hpp"
#include "ipc/watcher.hpp"

namespace sluice::client {

class Assisted {
 public:
  // Whether the application is making calls. If so, returns when to ask again.
  virtual std::optional<Instant> attended(Instant now) = 0;

  // Does the work that there is, and adds the descriptors that announce more. Returns when to be called
  // again regardless, or nothing if the application turned out to be there.
  virtual std::optional<Instant> stand_in(std::vector<int>& descriptors) = 0;

  // Whether the application has made a call since `stand_in`. It rings the assist when it does.
  [[nodiscard]] virtual bool relieved() const = 0;

  // The process is exiting with the endpoint open, and what it has sent must still arrive.
  virtual void process_exits(Deadline limit) = 0;

 protected:
  ~Assisted() = default;
};

// The thread runs while there are endpoints. Any thread may call these.
class Assist {
 public:
  // A forked child has its own.
  static Assist& of_process();

  void add(Assisted& endpoint);  // throws Error
  // On return the thread no longer touches the endpoint or its descriptors.
  void remove(Assisted& endpoint);
  void ring() const { bell_.raise(); }

  // An endpoint that is being called need not be asked before `when`. Putting the alarm off costs a tenth
  // of what a wake-up would. There is one alarm, so this fails while several endpoints are in use.
  [[nodiscard]] bool postpone(Instant when) const {
    const bool alone = attended_.load(std::memory_order_relaxed) == 1;
    if (alone) set_alarm(when);
    return alone;
  }

 private:
  struct Ward {
    Assisted* endpoint;
    bool standing_in = false;
    Instant due{};
    std::vector<int> descriptors;  // being watched

    [[nodiscard]] std::uint64_t key() const { return reinterpret_cast<std::uintptr_t>(endpoint); }
  };

  explicit Assist(const Assist* parents);

  void process_exits();
  void run();
  void set_alarm(Instant when) const;
  // Returns when those that it stands in for need it again.
  Instant visit_all(std::span<const epoll_event> ready);
  void visit(Ward& ward, Instant now, bool rung);
  void watch(Ward& ward);

  const Assist* parents_;  // only so that it does not look leaked
  std::uint32_t generation_ = fork_generation();
  std::mutex membership_;  // orders starting and joining the thread
  std::thread thread_;
  Signal bell_;
  Fd alarm_;                              // a timerfd, for the endpoints that the application drives
  std::atomic<std::size_t> attended_{0};  // how many those are; relaxed, since it orders nothing

  std::mutex mutex_;  // guards the rest
  ipc::Watcher watcher_;
  std::vector<Ward> wards_;
  std::vector<int> wanted_;
};

}  // namespace sluice::client
