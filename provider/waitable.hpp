// What completion queues and counters share: endpoints to drive, and a way to sleep until there is news.
// Used under the domain's lock, which it lets go while it waits.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "provider/bell.hpp"
#include "provider/object.hpp"

namespace sluice::provider {

class Endpoint;

class Waitable {
 public:
  // Null unless the handle is a completion queue or a counter.
  static Waitable* of(fid* handle);

  Waitable(const Waitable&) = delete;
  Waitable& operator=(const Waitable&) = delete;

  // Whether reading it now would tell the application something.
  [[nodiscard]] virtual bool has_news() const = 0;

  [[nodiscard]] bool guarded_by(const Lock& lock) const { return &lock == &guard_; }
  [[nodiscard]] Users& holders() const { return holders_; }

  void progress();

  // Makes the descriptor readable, if anyone may be sleeping on it.
  void wake() {
    if (armed_) [[unlikely]]
      ring();
  }

  int try_wait();  // takes the lock itself
  int control(int command, void* argument);

 protected:
  Waitable(Lock& guard, Users& holders, fi_wait_obj kind);
  ~Waitable() = default;

  [[nodiscard]] bool can_wait() const { return bell_.has_value(); }
  [[nodiscard]] bool armed() const { return armed_; }

  // Polls, then sleeps if it has a wait object. False if the timeout came first.
  bool wait_until(const std::function<bool()>& done, int timeout);

  // Ends a sleep from any thread, without the lock.
  void interrupt() const { bell_->ring(); }

 private:
  friend class Binding;

  void attach(Endpoint& endpoint);
  void detach(Endpoint& endpoint);
  const Descriptor& descriptor();
  [[nodiscard]] bool arm();
  void ring();

  std::vector<Endpoint*> endpoints_;
  std::unordered_map<const Endpoint*, std::size_t> bindings_;  // how many each has
  bool armed_ = false;
  unsigned sleepers_ = 0;
  Lock& guard_;
  Users& holders_;
  std::optional<Bell> bell_;              // absent with FI_WAIT_NONE
  std::optional<DescriptorSet> watched_;  // the bell and the endpoints' descriptors; made on first use
};

// Has a queue or counter drive an endpoint that reports to it.
class Binding {
 public:
  Binding(Waitable& waitable, Endpoint& endpoint)
      : waitable_(waitable), endpoint_(endpoint), hold_(waitable.holders()) {
    waitable.attach(endpoint);
  }
  Binding(const Binding&) = delete;
  Binding& operator=(const Binding&) = delete;
  ~Binding() { waitable_.detach(endpoint_); }

  [[nodiscard]] Waitable& waitable() const { return waitable_; }

 private:
  Waitable& waitable_;
  Endpoint& endpoint_;
  Users::Hold hold_;
};

}  // namespace sluice::provider
