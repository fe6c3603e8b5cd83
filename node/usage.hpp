// What clients and users consume on one polling core. That core's thread writes; any thread reads.
#pragma once

#include <cstdint>
#include <utility>

#include "core/counter.hpp"
#include "core/prefetch.hpp"

namespace sluice::node {

// Bytes of records and of bulk.
struct Traffic {
  Counter tx_bytes;
  Counter rx_bytes;
};

struct alignas(cache_line) ClientUsage : Traffic {
  Counter channels;
};

struct alignas(cache_line) UserUsage : Traffic {
  // Each keeps the management thread asking, ten times a second.
  static constexpr std::uint64_t most_questions = 4096;

  // Whether the user holds all that it may. If so, that counts as a refusal.
  [[nodiscard]] bool refuses_buffers() { return refuses(buffered_bytes.get() >= buffer_limit); }
  [[nodiscard]] bool refuses_question() { return refuses(questions.get() >= most_questions); }
  [[nodiscard]] bool refuses(bool full) {
    if (full) [[unlikely]]
      refusals.add();
    return full;
  }

  Counter buffered_bytes;  // the daemon's own memory that the user's channels hold
  Counter questions;       // connection attempts, lookups and publications that have had no answer
  Counter refusals;
  std::uint64_t buffer_limit = 0;
  std::uint32_t uid = 0;
};

// Counts for one client and for its user.
class Meter {
 public:
  Meter(ClientUsage& client, UserUsage& user) : client_(&client), user_(&user) {}

  void sent(std::uint64_t bytes) const {
    client_->tx_bytes.add(bytes);
    user_->tx_bytes.add(bytes);
  }
  void received(std::uint64_t bytes) const {
    client_->rx_bytes.add(bytes);
    user_->rx_bytes.add(bytes);
  }
  [[nodiscard]] Counter& channels() const { return client_->channels; }

  [[nodiscard]] bool refuses() const { return user_->refuses_buffers(); }

 private:
  ClientUsage* client_;
  UserUsage* user_;
};

// Some of what a user holds, for as long as it lives.
class Charge {
 public:
  explicit Charge(UserUsage& user, Counter UserUsage::*kind = &UserUsage::buffered_bytes)
      : user_(&user), kind_(kind) {}
  Charge(Charge&& other) noexcept
      : user_(other.user_), kind_(other.kind_), amount_(std::exchange(other.amount_, 0)) {}
  Charge& operator=(Charge&& other) noexcept {
    std::swap(user_, other.user_);
    std::swap(kind_, other.kind_);
    std::swap(amount_, other.amount_);
    return *this;
  }
  ~Charge() { set(0); }

  void set(std::uint64_t amount) {
    if (amount != amount_) (user_->*kind_).add(amount - amount_);
    amount_ = amount;
  }
  [[nodiscard]] std::uint64_t get() const { return amount_; }
  [[nodiscard]] std::uint32_t uid() const { return user_->uid; }

 private:
  UserUsage* user_;
  Counter UserUsage::*kind_;
  std::uint64_t amount_ = 0;
};

}  // namespace sluice::node
