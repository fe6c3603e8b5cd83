// What each user holds of the daemon, and how much each and all may hold. The management thread owns it.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "core/locator.hpp"
#include "mgmt/settings.hpp"
#include "node/usage.hpp"

namespace sluice::mgmt {

// Any thread may read these.
struct ClientCounters {
  Counter clients;
  Counter attaches;
  Counter evictions;
  Counter shared_bytes;
};

// The totals count clients that have gone.
struct UserReading {
  uid_t uid = 0;
  std::uint64_t clients = 0;
  std::uint64_t shared_bytes = 0;
  std::uint64_t buffered_bytes = 0;
  std::uint64_t tx_bytes = 0;
  std::uint64_t rx_bytes = 0;
  std::uint64_t refusals = 0;  // of endpoints, shared memory and channels
};

class Accounts {
 public:
  // Raises the process's limit on descriptors.
  Accounts(const UserLimits& limits, std::size_t cores);

  // Shares out the descriptors that are left once the daemon is set up, so that accepting a caller never
  // fails for want of one. Throws Error if there are too few.
  void budget_descriptors(std::size_t queues);
  // Callers that have not attached, and clients that a polling thread has yet to admit.
  [[nodiscard]] std::size_t most_visitors() const { return most_visitors_; }
  [[nodiscard]] std::size_t most_attaching() const { return most_visitors_ / 4; }

  [[nodiscard]] std::size_t descriptors_held() const;

  // These throw Error, with the limit and the remedy. `unclosed` descriptors are nobody's now, but still
  // open.
  void check_client(uid_t user, std::size_t unclosed);
  void check_region(uid_t user, std::size_t size, std::size_t unclosed);

  // The core with the fewest of the user's clients, and of those the one with the fewest of anyone's.
  EngineIndex choose_core(uid_t user);

  node::UserUsage& usage(uid_t user, EngineIndex core) { return account_of(user).usage_by_core[core]; }
  node::UserUsage& add_client(uid_t user, EngineIndex core);
  void remove_client(uid_t user, EngineIndex core);
  void add_region(uid_t user, std::size_t size);
  void remove_region(uid_t user, std::size_t size);

  [[nodiscard]] ClientCounters& counters() { return counters_; }

  // Any thread may call these.
  [[nodiscard]] const ClientCounters& counters() const { return counters_; }
  [[nodiscard]] std::vector<UserReading> users() const;

 private:
  struct Account {
    Counter clients;
    Counter shared_bytes;
    Counter refusals;
    std::size_t regions = 0;
    std::vector<std::size_t> clients_by_core;
    std::vector<node::UserUsage> usage_by_core;
  };

  Account& account_of(uid_t user);

  UserLimits limits_;
  std::size_t descriptor_limit_;
  std::size_t most_visitors_;
  std::size_t descriptors_ = 0;  // for clients and regions
  std::size_t regions_ = 0;
  std::vector<std::size_t> clients_by_core_;
  ClientCounters counters_;

  mutable std::mutex mutex_;  // held to change the map's shape, and to read it from another thread
  std::map<uid_t, Account> accounts_;
};

}  // namespace sluice::mgmt
