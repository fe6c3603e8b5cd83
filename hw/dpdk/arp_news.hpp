// What ARP has told each queue of a port. The NIC gives an answer to any queue, seldom the one that asked, so
// each writes a log that the others read. Nobody waits: a reader that falls behind misses entries, and asks
// again.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>

#include "hw/dpdk/framing.hpp"

namespace sluice::hw::dpdk {

struct Sighting {
  Ipv4 ip{};
  Mac mac{};
  bool for_us = false;
};

class alignas(64) ArpLog {
 public:
  void add(const Sighting& sighting) {
    const std::uint64_t number = count_.load(std::memory_order_relaxed);
    Words words{};
    std::memcpy(words.data(), &sighting, sizeof sighting);
    // Each release pairs with an acquire in `read`.
    for (std::size_t at = 0; at < words.size(); ++at)
      slots_[number % size][at].store(words[at], std::memory_order_release);
    count_.store(number + 1, std::memory_order_release);
  }

  // Calls `take` with each entry from `next` on, and moves that to the end.
  template <class Take>
  void read(std::uint64_t& next, Take take) const {
    for (const std::uint64_t end = count_.load(std::memory_order_acquire); next < end; ++next) {
      if (end - next > size) next = end - size;
      Words words{};
      for (std::size_t at = 0; at < words.size(); ++at)
        words[at] = slots_[next % size][at].load(std::memory_order_acquire);
      // Whoever saw a word of the entry that replaces this one also sees the count that came before it.
      if (count_.load(std::memory_order_relaxed) - next < size)
        take(load<Sighting>(std::as_bytes(std::span(words)).data()));
    }
  }

 private:
  static constexpr std::size_t size = 1024;
  using Words = std::array<std::uint64_t, 2>;
  static_assert(sizeof(Sighting) <= sizeof(Words));

  std::atomic<std::uint64_t> count_ = 0;
  std::array<std::array<std::atomic<std::uint64_t>, 2>, size> slots_{};
};

}  // namespace sluice::hw::dpdk
