// A queue's packet buffers. Only the queue's thread takes and returns them.
#pragma once

#include <cstdint>
#include <memory>

struct rte_mempool;

namespace sluice::hw::dpdk {

struct PoolShape {
  std::uint32_t buffers = 0;
  std::uint32_t buffer_size = 0;  // without headroom
  int numa_node = -1;
  bool for_dma = true;  // if not, buffers may straddle pages, and lie in one stretch as af_xdp assumes
};

using Pool = std::unique_ptr<rte_mempool, void (*)(rte_mempool*)>;

// On the node that is asked for if it has room, and else on any. Call it, and destroy the pool, under a
// Control. Throws Error.
Pool make_pool(const PoolShape& shape);

}  // namespace sluice::hw::dpdk
