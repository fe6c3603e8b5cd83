// A daemon's polling thread: an engine, its clients' rings, and the loop that serves them.
#pragma once

#include <poll.h>

#include <cstddef>
#include <span>
#include <vector>

#include "core/counter.hpp"
#include "core/histogram.hpp"
#include "core/idler.hpp"
#include "dataplane/engine.hpp"
#include "ipc/watcher.hpp"
#include "node/core_sharing.hpp"
#include "node/crossbar.hpp"
#include "node/mailbox.hpp"
#include "node/orders.hpp"
#include "node/roster.hpp"

namespace sluice::node {

struct PollCounters {
  Counter polls;
  Counter busy_polls;  // that found work, and are timed
  Counter sleeps;
  DurationHistogram busy_time;
  RecentMaximum longest;
};

// While it runs, other threads may use only the mailboxes and the counters.
class Poller {
 public:
  // One that `spins` still yields a core that others want, and sleeps only while they hog it. `station` is
  // null unless there are other polling threads.
  Poller(const dataplane::EngineConfig& config, std::span<hw::Driver* const> rails, Station* station,
         bool spins);

  // Returns at the order to exit, and may be called again.
  void run();
  // Between runs: obeys orders and makes reports, but takes no frames or commands. Returns the work done.
  std::size_t catch_up();
  // Once it has caught up; and before the first run. Restoring throws Error.
  [[nodiscard]] PollerImage save() const { return roster_.save(); }
  void restore(const PollerImage& image, const Tenants& tenants, const Users& users, Instant now) {
    roster_.restore(image, tenants, users, now);
  }

  Mailbox<Order>& orders() { return orders_; }
  [[nodiscard]] const Mailbox<Order>& orders() const { return orders_; }
  Mailbox<Report>& reports() { return reports_; }
  [[nodiscard]] const dataplane::Engine& engine() const { return engine_; }
  [[nodiscard]] const PollCounters& counters() const { return counters_; }

 private:
  enum class Phase { serving, draining, drained };

  std::size_t pass(Instant now);
  std::size_t take_orders(Instant now);
  void forward_questions();
  void rest(Instant now);
  void shrink(Instant now);
  void sleep();

  void obey(const dataplane::Decision& decision, Instant now) { roster_.apply(decision, now); }
  void obey(const order::Attach& order, Instant /*now*/) { roster_.attach(order); }
  void obey(const order::Share& order, Instant /*now*/) { roster_.share(order); }
  void obey(const order::Detach& order, Instant /*now*/) { roster_.detach(order.client); }
  void obey(const order::Survey& order, Instant now);
  void obey(const order::Drain& order, Instant now);
  void obey(const order::Exit& /*order*/, Instant /*now*/) { running_ = false; }

  Mailbox<Order> orders_;
  Mailbox<Report> reports_;
  dataplane::Engine engine_;
  ipc::Watcher doorbells_;
  Roster roster_;
  Station* station_;
  Idler idler_;
  Vigil vigil_;
  bool spins_;
  bool running_ = false;
  std::uint64_t channels_ = 0;  // at the last rest
  Instant shrink_at_ = never;
  Phase phase_ = Phase::serving;
  Instant drain_deadline_{};
  PollCounters counters_;
  std::vector<int> descriptors_;
  std::vector<pollfd> waits_;
};

}  // namespace sluice::node
