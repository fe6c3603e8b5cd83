// What clients and users consume on one polling core. That core's thread writes; any thread reads.
#pragma once

#include <cstdint>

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

}  // namespace sluice::node
