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
  Counter buffered_bytes;  // the daemon's own memory that the user's channels hold
  Counter refusals;        // channels that failed because that had reached...
  std::uint64_t buffer_limit = 0;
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

  // Whether the user holds all the buffers that it may. If so, that counts as a refusal.
  [[nodiscard]] bool refuses() const {
    if (user_->buffered_bytes.get() < user_->buffer_limit) [[likely]]
      return false;
    user_->refusals.add();
    return true;
  }

 private:
  ClientUsage* client_;
  UserUsage* user_;
};

// Some of a user's buffered bytes, for as long as it lives.
class Charge {
 public:
  explicit Charge(UserUsage& user) : user_(&user) {}
  Charge(Charge&& other) noexcept : user_(other.user_), bytes_(std::exchange(other.bytes_, 0)) {}
  Charge& operator=(Charge&& other) noexcept {
    std::swap(user_, other.user_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Charge() { set(0); }

  void set(std::uint64_t bytes) {
    if (bytes != bytes_) user_->buffered_bytes.add(bytes - bytes_);
    bytes_ = bytes;
  }

 private:
  UserUsage* user_;
  std::uint64_t bytes_ = 0;
};

}  // namespace sluice::node
