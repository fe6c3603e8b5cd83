#include "hw/dpdk/pool.hpp"

#include <rte_errno.h>
#include <rte_mbuf.h>
#include <rte_mempool.h>

#include <algorithm>
#include <vector>

#include "core/error.hpp"
#include "hw/dpdk/eal.hpp"
#include "hw/dpdk/pci.hpp"

namespace sluice::hw::dpdk {
namespace {

// DPDK's caches serve only threads that it knows, and the ring behind them hands out the coldest buffer. A
// plain stack hands out the warmest, to whichever thread is polling, with no atomic operation.
struct FreeStack {
  std::vector<void*> slots;
  std::size_t size = 0;

  static FreeStack& of(const rte_mempool* pool) { return *static_cast<FreeStack*>(pool->pool_data); }
};

constexpr rte_mempool_ops stack_operations{
    .name = "sluice_stack",
    .alloc =
        [](rte_mempool* pool) {
          pool->pool_data = new FreeStack{std::vector<void*>(pool->size)};
          return 0;
        },
    .free = [](rte_mempool* pool) { delete static_cast<FreeStack*>(pool->pool_data); },
    .enqueue =
        [](rte_mempool* pool, void* const* buffers, unsigned count) {
          FreeStack& stack = FreeStack::of(pool);
          if (count > stack.slots.size() - stack.size) return -ENOBUFS;
          for (unsigned index = 0; index < count; ++index) stack.slots[stack.size++] = buffers[index];
          return 0;
        },
    .dequeue =
        [](rte_mempool* pool, void** buffers, unsigned count) {
          FreeStack& stack = FreeStack::of(pool);
          if (count > stack.size) return -ENOBUFS;
          for (unsigned index = 0; index < count; ++index) buffers[index] = stack.slots[--stack.size];
          return 0;
        },
    .get_count = [](const rte_mempool* pool) { return static_cast<unsigned>(FreeStack::of(pool).size); },
};

bool fill(rte_mempool* pool) {
  static const int registered = rte_mempool_register_ops(&stack_operations);
  if (registered < 0 || rte_mempool_set_ops_byname(pool, stack_operations.name, nullptr) != 0) return false;
  rte_pktmbuf_pool_init(pool, nullptr);
  if (rte_mempool_populate_default(pool) < 0) return false;
  rte_mempool_obj_iter(pool, rte_pktmbuf_init, nullptr);
  return true;
}

}  // namespace

Pool make_pool(const PoolShape& shape) {
  static unsigned made = 0;
  const auto element_size =
      static_cast<unsigned>(sizeof(rte_mbuf) + RTE_PKTMBUF_HEADROOM + shape.buffer_size);
  for (const int numa_node : {shape.numa_node, SOCKET_ID_ANY}) {
    Pool pool(rte_mempool_create_empty(fmt::format("sluice{}", made++).c_str(), shape.buffers, element_size,
                                       0, sizeof(rte_pktmbuf_pool_private), numa_node,
                                       shape.for_dma ? 0 : RTE_MEMPOOL_F_NO_IOVA_CONTIG),
              rte_mempool_free);
    if (pool && fill(pool.get())) return pool;
  }
  fail(Errc::system_failure, "cannot allocate {} MiB of packet buffers: {}; {}",
       (std::size_t{shape.buffers} * element_size >> 20) + 1, Control::complaint(ENOMEM),
       hugepage_remedy(shape.numa_node));
}

}  // namespace sluice::hw::dpdk
