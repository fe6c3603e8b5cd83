#include "mgmt/accounts.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <filesystem>

#include "core/error.hpp"

namespace sluice::mgmt {
namespace {

constexpr std::size_t most_clients = 4096;
// Half of the kernel's usual limit on a process's mappings.
constexpr std::size_t most_regions = 32768;
// A socket, a doorbell and a segment. Segments' descriptors are kept only for a successor.
constexpr std::size_t descriptors_per_client = 3;
// Past this many, users who hold nothing are forgotten.
constexpr std::size_t most_accounts = 2 * most_clients;

std::size_t raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  if (setrlimit(RLIMIT_NOFILE, &limit) != 0) getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

template <class... Args>
[[noreturn]] void refuse(Counter& refusals, fmt::format_string<Args...> format, Args&&... args) {
  refusals.add();
  fail(Errc::limit_exceeded, format, std::forward<Args>(args)...);
}

}  // namespace

Accounts::Accounts(const UserLimits& limits, std::size_t cores)
    : limits_(limits),
      descriptor_limit_(raise_descriptor_limit()),
      most_visitors_(std::clamp<std::size_t>(descriptor_limit_ / 32, 32, 256)),
      clients_by_core_(cores) {}

void Accounts::budget_descriptors(std::size_t queues) {
  constexpr std::size_t per_queue = 4;  // what a driver opens as it goes
  constexpr std::size_t spare =
      24;  // for scrapes, descriptors that arrive with a request, and sockets being closed
  std::error_code unreadable;
  const std::size_t open =
      std::distance(std::filesystem::directory_iterator("/proc/self/fd", unreadable), {});
  const std::size_t others = open - std::min(open, descriptors_held()) + most_visitors() + most_attaching() +
                             queues * per_queue + spare;
  if (descriptor_limit_ < others + descriptors_per_client) {
    fail(Errc::limit_exceeded, "{} descriptors are too few; raise `ulimit -n` to {}", descriptor_limit_,
         2 * most_regions);
  }
  descriptors_ = descriptor_limit_ - others;
}

std::size_t Accounts::descriptors_held() const {
  return descriptors_per_client * counters_.clients.get() + regions_;
}

void Accounts::check_client(uid_t user, std::size_t unclosed) {
  Account& account = account_of(user);
  if (account.clients.get() >= limits_.endpoints) {
    refuse(account.refusals,
           "user {} has {} endpoints, which is the limit; close some, or have user_endpoints raised", user,
           account.clients.get());
  }
  const bool full = counters_.clients.get() >= most_clients;
  if (full || descriptors_held() + unclosed + descriptors_per_client > descriptors_) {
    refuse(account.refusals, "it has {} clients, which is its limit; close some endpoints{}",
           counters_.clients.get(), full ? "" : ", or raise its `ulimit -n`");
  }
}

void Accounts::check_region(uid_t user, std::size_t size, std::size_t unclosed) {
  Account& account = account_of(user);
  if (size > limits_.shared_bytes - std::min(limits_.shared_bytes, account.shared_bytes.get())) {
    refuse(account.refusals,
           "user {} has shared {} bytes, and {} more would pass the limit of {}; free some, or have "
           "user_shared_memory raised",
           user, account.shared_bytes.get(), size, limits_.shared_bytes);
  }
  // Regions leave half of the descriptors to clients, and each user leaves half of the regions to others.
  const std::size_t room = std::min(most_regions, descriptors_ / 2);
  if (regions_ >= room || account.regions >= room / 2 || descriptors_held() + unclosed >= descriptors_) {
    refuse(account.refusals,
           "user {} has shared {} blocks, and it has room for no more; allocate fewer and larger ones{}",
           user, account.regions, room == most_regions ? "" : ", or raise its `ulimit -n`");
  }
}

EngineIndex Accounts::choose_core(uid_t user) {
  const Account& account = account_of(user);
  const auto load = [&](std::size_t core) {
    return std::pair(account.clients_by_core[core], clients_by_core_[core]);
  };
  std::size_t best = 0;
  for (std::size_t core = 1; core < clients_by_core_.size(); ++core) {
    if (load(core) < load(best)) best = core;
  }
  return static_cast<EngineIndex>(best);
}

node::UserUsage& Accounts::add_client(uid_t user, EngineIndex core) {
  Account& account = account_of(user);
  account.clients.add();
  ++account.clients_by_core[core];
  counters_.clients.add();
  ++clients_by_core_[core];
  return account.usage_by_core[core];
}

void Accounts::remove_client(uid_t user, EngineIndex core) {
  Account& account = account_of(user);
  account.clients.subtract();
  --account.clients_by_core[core];
  counters_.clients.subtract();
  --clients_by_core_[core];
}

void Accounts::add_region(uid_t user, std::size_t size) {
  Account& account = account_of(user);
  account.shared_bytes.add(size);
  ++account.regions;
  counters_.shared_bytes.add(size);
  ++regions_;
}

void Accounts::remove_region(uid_t user, std::size_t size) {
  Account& account = account_of(user);
  account.shared_bytes.subtract(size);
  --account.regions;
  counters_.shared_bytes.subtract(size);
  --regions_;
}

Accounts::Account& Accounts::account_of(uid_t user) {
  if (const auto found = accounts_.find(user); found != accounts_.end()) return found->second;
  const std::scoped_lock lock(mutex_);
  if (accounts_.size() >= most_accounts) {
    std::erase_if(accounts_, [](const auto& entry) {
      const auto in_use = [](const node::UserUsage& usage) {
        return usage.buffered_bytes.get() != 0 || usage.questions.get() != 0;
      };
      return entry.second.clients.get() == 0 && std::ranges::none_of(entry.second.usage_by_core, in_use);
    });
  }
  const std::size_t cores = clients_by_core_.size();
  Account& account = accounts_[user];
  account.clients_by_core.resize(cores);
  account.usage_by_core = std::vector<node::UserUsage>(cores);
  for (node::UserUsage& usage : account.usage_by_core) {
    usage.buffer_limit = limits_.buffer_bytes / cores;
    usage.uid = user;
  }
  return account;
}

std::vector<UserReading> Accounts::users() const {
  const std::scoped_lock lock(mutex_);
  std::vector<UserReading> readings;
  for (const auto& [uid, account] : accounts_) {
    UserReading reading{.uid = uid,
                        .clients = account.clients.get(),
                        .shared_bytes = account.shared_bytes.get(),
                        .refusals = account.refusals.get()};
    for (const node::UserUsage& usage : account.usage_by_core) {
      reading.buffered_bytes += usage.buffered_bytes.get();
      reading.tx_bytes += usage.tx_bytes.get();
      reading.rx_bytes += usage.rx_bytes.get();
      reading.refusals += usage.refusals.get();
    }
    readings.push_back(reading);
  }
  return readings;
}

}  // namespace sluice::mgmt
