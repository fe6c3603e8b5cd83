// One shared word, through which all of an endpoint's peers call its attention to channels that it has
// stopped polling. Channels share its bits. The endpoint's catalog shares its segment. The owner's end
// belongs to one thread at a time.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "client/same_host/catalog.hpp"
#include "ipc/ring.hpp"
#include "ipc/segment.hpp"

namespace sluice::client::same_host {

class Board {
 public:
  static constexpr std::uint32_t buckets = 63;
  static constexpr std::size_t footprint = 2 * cache_line + Catalog::footprint;

  // The name of its memfd.
  static std::string label(EndpointId owner) { return "sluice-board-" + std::to_string(raw(owner)); }

  // Both throw Error.
  static Board create(EndpointId owner) {
    return Board(ipc::Segment::create(label(owner).c_str(), footprint));
  }
  static Board adopt(const Fd& fd) { return Board(ipc::Segment::adopt(fd, footprint)); }
  Board() = default;

  [[nodiscard]] int descriptor() const { return segment_.descriptor(); }
  [[nodiscard]] Catalog catalog() const { return Catalog(segment_.data() + 2 * cache_line); }
  explicit operator bool() const { return static_cast<bool>(segment_); }

  // For a peer. True if the owner sleeps, and needs its doorbell rung too.
  [[nodiscard]] bool mark(std::uint32_t bucket) const {
    // Pairs with the exchange in `take` and the fetch_or in `announce_sleep`.
    return (word().fetch_or(std::uint64_t{1} << bucket, std::memory_order_acq_rel) & asleep) != 0;
  }

  // Relaxed: `take` does the ordering.
  [[nodiscard]] bool marked() const { return (word().load(std::memory_order_relaxed) & ~asleep) != 0; }

  // Returns a bit for each marked bucket. It also ends an announced sleep, for which whoever made the
  // mark rings the doorbell. Pairs with `mark`.
  [[nodiscard]] std::uint64_t take() const { return word().exchange(0, std::memory_order_acq_rel) & ~asleep; }

  // False if there are marks already. Pairs with `mark`.
  [[nodiscard]] bool announce_sleep() const {
    return (word().fetch_or(asleep, std::memory_order_acq_rel) & ~asleep) == 0;
  }

 private:
  static constexpr std::uint64_t asleep = std::uint64_t{1} << buckets;

  explicit Board(ipc::Segment segment) : segment_(std::move(segment)) {}
  [[nodiscard]] std::atomic_ref<std::uint64_t> word() const { return ipc::shared_word(segment_.data()); }

  ipc::Segment segment_;
};

}  // namespace sluice::client::same_host
