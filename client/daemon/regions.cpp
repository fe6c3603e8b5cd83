#include "client/daemon/regions.hpp"

#include "core/log.hpp"
#include "ipc/segment.hpp"

namespace sluice::client {
namespace {

std::uintptr_t number_of(const std::byte* address) { return reinterpret_cast<std::uintptr_t>(address); }

}  // namespace

class Regions::Allocation {
 public:
  Allocation(std::size_t size, std::weak_ptr<Regions> owner)
      : segment_(ipc::Segment::create("sluice-memory", size)), owner_(std::move(owner)) {}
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

  ipc::Segment& segment() { return segment_; }

 private:
  ipc::Segment segment_;
  std::weak_ptr<Regions> owner_;
  std::uint32_t generation_ = fork_generation();
};

Memory Regions::allocate(std::size_t size, DaemonCall& daemon) {
  if (size == 0) return {};
  const auto allocation = std::make_shared<Allocation>(size, weak_from_this());
  ipc::Segment& segment = allocation->segment();
  try {
    const int descriptor = segment.descriptor();
    const auto answer = daemon.ask({.kind = ipc::Request::Kind::share, .size = size}, {&descriptor, 1});
    const std::scoped_lock lock(mutex_);
    by_start_.emplace(number_of(segment.data()), Region{answer.reply.region, size});
  } catch (const Error& error) {
    std::call_once(warned_, [&] { log::warn("allocated memory will be staged, since {}", error.what()); });
  }
  segment.close_descriptor();
  return {std::shared_ptr<std::byte>(allocation, segment.data()), size};
}

std::optional<Place> Regions::find(Bytes bytes) const {
  const std::scoped_lock lock(mutex_);
  const auto entry = by_start_.lower_bound(number_of(bytes.data()));
  if (entry == by_start_.end()) return std::nullopt;
  const std::uint64_t offset = number_of(bytes.data()) - entry->first;
  if (offset + bytes.size() > entry->second.size) return std::nullopt;
  return Place{entry->second.id, offset};
}

std::vector<ipc::RegionId> Regions::take_released() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(released_, {});
}

void Regions::release(const std::byte* start) {
  const std::scoped_lock lock(mutex_);
  if (const auto entry = by_start_.extract(number_of(start))) released_.push_back(entry.mapped().id);
}

}  // namespace sluice::client
