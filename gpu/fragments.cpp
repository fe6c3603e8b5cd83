#include "gpu/fragments.hpp"

#include <sys/mman.h>

#include <atomic>
#include <deque>
#include <map>

#include "core/error.hpp"
#include "core/log.hpp"
#include "core/time.hpp"

namespace sluice::gpu {
namespace {

constexpr std::size_t plentiful_pinned_bytes = 64 << 20;
constexpr std::size_t slabs_per_context = 8;
// Enough for a peer with eight GPUs.
constexpr std::size_t max_imports = 8 * slabs_per_context;

constexpr Duration pause_when_full = std::chrono::milliseconds{100};

struct Pool {
  std::vector<Fragment::Slot*> spare;
  std::size_t slabs_left = slabs_per_context;  // on a device
  Instant allocate_at{};
};

}  // namespace

struct Fragment::Slot {
  Pool* pool;
  std::byte* data;
  Location location;
  std::size_t counted_bytes = 0;
};

namespace {

struct Store {
  static Store& of_process() {
    static auto& store = *new Store;  // outlasts the endpoints that exit handlers close
    return store;
  }

  Fragment::Slot* take(Pool& pool, std::size_t counted_bytes) {
    Fragment::Slot* const slot = pool.spare.back();
    pool.spare.pop_back();
    slot->counted_bytes = counted_bytes;
    pinned_in_use.fetch_add(counted_bytes, std::memory_order_relaxed);
    return slot;
  }

  std::mutex mutex;
  // By context and size. Memory stays pinned only while the context that pinned it lives.
  std::map<std::pair<Context*, std::size_t>, Pool> pinned;
  std::map<std::pair<Context*, std::size_t>, Pool> shareable;
  std::deque<Fragment::Slot> slots;
  std::vector<std::pair<cuda::IpcHandle, std::byte*>> exported;
  std::atomic<std::size_t> pinned_in_use{0};  // relaxed: it is only advice
};

// Our own mapping, since memory from cuMemHostAlloc would vanish with its context.
std::byte* pin_slab(Context& context) {
  void* const slab = mmap(nullptr, slab_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (slab == MAP_FAILED) fail_system("map memory for GPU transfers");
  // After a fork, a write would move this process to a new page, and leave the GPU with the old one.
  madvise(slab, slab_bytes, MADV_DONTFORK);
  // If it cannot be pinned, copies are still right, and only do not overlap.
  attempt([&] {
    const Context::Scope scope(context);
    require(driver().register_host(slab, slab_bytes, cuda::host_register_portable),
            "pin memory, so GPU transfers will be slower");
  });
  return static_cast<std::byte*>(slab);
}

// Null if there is no IPC, which is for good, or no memory, which may pass.
std::byte* export_slab(Context& context, Pool& pool, cuda::IpcHandle& handle) {
  if (pool.slabs_left == 0 || Clock::now() < pool.allocate_at) return nullptr;
  cuda::Pointer slab = 0;
  try {
    const Context::Scope scope(context);
    require(driver().allocate(&slab, slab_bytes), "allocate device memory");
    const cuda::Result exported = driver().export_memory(&handle, slab);
    pool.slabs_left = exported == cuda::Result::success ? pool.slabs_left - 1 : 0;
    if (exported != cuda::Result::success) driver().free(slab);
    require(exported, "export device memory");
    return address_of(slab);
  } catch (const Error& error) {
    log::at(pool.allocate_at == Instant{} ? log::Level::info : log::Level::debug,
            "{}; what CUDA IPC cannot carry goes through the host", error.what());
    pool.allocate_at = Clock::now() + pause_when_full;
    return nullptr;
  }
}

}  // namespace

Fragment Fragment::pinned(Context& context, std::size_t size, bool counted) {
  Store& store = Store::of_process();
  const std::lock_guard lock(store.mutex);
  Pool& pool = store.pinned[{&context, size}];
  if (pool.spare.empty()) {
    std::byte* const slab = pin_slab(context);
    for (std::size_t offset = 0; offset < slab_bytes; offset += size) {
      pool.spare.push_back(&store.slots.emplace_back(Slot{&pool, slab + offset, {}}));
    }
  }
  return Fragment(store.take(pool, counted ? size : 0));
}

Fragment Fragment::shareable(Context& context, std::size_t size) {
  Store& store = Store::of_process();
  const std::lock_guard lock(store.mutex);
  Pool& pool = store.shareable[{&context, size}];
  if (pool.spare.empty()) {
    cuda::IpcHandle handle;
    std::byte* const slab = export_slab(context, pool, handle);
    if (slab == nullptr) return {};
    store.exported.emplace_back(handle, slab);
    for (std::size_t offset = 0; offset < slab_bytes; offset += size) {
      pool.spare.push_back(&store.slots.emplace_back(Slot{&pool, slab + offset, {handle, offset}}));
    }
  }
  return Fragment(store.take(pool, 0));
}

bool Fragment::scarce() {
  return Store::of_process().pinned_in_use.load(std::memory_order_relaxed) >= plentiful_pinned_bytes;
}

std::byte* Fragment::own_slab(const cuda::IpcHandle& handle) {
  Store& store = Store::of_process();
  const std::lock_guard lock(store.mutex);
  for (const auto& [exported, slab] : store.exported) {
    if (exported == handle) return slab;
  }
  return nullptr;
}

std::byte* Fragment::data() const { return slot_->data; }

const Location& Fragment::location() const { return slot_->location; }

void Fragment::Returner::operator()(Slot* slot) const noexcept {
  Store& store = Store::of_process();
  const std::lock_guard lock(store.mutex);
  store.pinned_in_use.fetch_sub(slot->counted_bytes, std::memory_order_relaxed);
  slot->pool->spare.push_back(slot);
}

Imports::~Imports() {
  for (const Import& import : open_) {
    try {
      const Context::Scope scope(*import.context);
      driver().close_import(import.slab);
    } catch (const Error&) {
      // It went with its context.
    }
  }
}

std::byte* Imports::open(Context& context, const cuda::IpcHandle& handle) {
  for (const Import& import : open_) {
    if (import.context == &context && import.handle == handle) return address_of(import.slab);
  }
  if (std::byte* const own = Fragment::own_slab(handle)) return own;
  if (open_.size() == max_imports) return nullptr;
  try {
    const Context::Scope scope(context);
    cuda::Pointer slab = 0;
    require(driver().import_memory(&slab, handle, cuda::ipc_lazy_enable_peer_access),
            "open a peer's device memory");
    open_.push_back({&context, handle, slab});
    return address_of(slab);
  } catch (const Error& error) {
    log::info("{}; its transfers go through the host", error.what());
    return nullptr;
  }
}

}  // namespace sluice::gpu
