#include "ipc/allocations.hpp"

#include <sys/mman.h>

#include "ipc/segment.hpp"

namespace sluice::ipc {
namespace {

std::uintptr_t number_of(const std::byte* address) { return reinterpret_cast<std::uintptr_t>(address); }

}  // namespace

class Allocations::Allocation {
 public:
  Allocation(std::size_t size, std::weak_ptr<Allocations> owner)
      : segment_(Segment::create("sluice-memory", size)), owner_(std::move(owner)) {}
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  Allocation(Allocation&&) = delete;
  Allocation& operator=(Allocation&&) = delete;

  // Forgotten before it is unmapped, so that other memory at the same address is never taken for it. In
  // a forked child, the mutex may belong to a thread that is not there.
  ~Allocation() {
    if (generation_ != fork_generation()) return;
    if (const auto owner = owner_.lock()) owner->release(segment_.data());
  }

  Segment& segment() { return segment_; }

 private:
  Segment segment_;
  std::weak_ptr<Allocations> owner_;
  std::uint32_t generation_ = fork_generation();
};

Memory Allocations::allocate(std::size_t size, const Share& share) {
  if (size == 0) return {};
  const auto allocation = std::make_shared<Allocation>(size, weak_from_this());
  Segment& segment = allocation->segment();
  madvise(segment.data(), size, MADV_HUGEPAGE);
  const std::uint64_t name = share ? share(segment.descriptor()) : 0;
  const std::scoped_lock lock(mutex_);
  // Peers on this host map it through the descriptor, but most of `ulimit -n` is for others.
  if (descriptors_ < descriptor_limit() / 8) {
    ++descriptors_;
  } else {
    segment.close_descriptor();
  }
  by_start_.emplace(number_of(segment.data()), Entry{allocation, size, segment.descriptor(), name});
  return {std::shared_ptr<std::byte>(allocation, segment.data()), size};
}

std::optional<Backing> Allocations::find(Bytes bytes) const {
  const std::scoped_lock lock(mutex_);
  const auto found = by_start_.lower_bound(number_of(bytes.data()));
  if (found == by_start_.end()) return std::nullopt;
  const Entry& entry = found->second;
  const std::uint64_t offset = number_of(bytes.data()) - found->first;
  if (offset > entry.size || bytes.size() > entry.size - offset) return std::nullopt;
  return Backing{entry.allocation.lock(), entry.descriptor, entry.share, offset};
}

std::vector<std::uint64_t> Allocations::take_released() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(released_, {});
}

void Allocations::release(const std::byte* start) {
  const std::scoped_lock lock(mutex_);
  const auto entry = by_start_.extract(number_of(start));
  if (!entry) return;
  if (entry.mapped().descriptor >= 0) --descriptors_;
  if (entry.mapped().share != 0) released_.push_back(entry.mapped().share);
}

}  // namespace sluice::ipc
