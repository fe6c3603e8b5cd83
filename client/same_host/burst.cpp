#include "client/same_host/burst.hpp"

namespace sluice::client::same_host {
namespace {

constexpr std::uint32_t records_per_trial = 4;
constexpr std::uint32_t records_per_entry = 16;

// An entry this large is worth the fence that writing past the caches needs.
constexpr std::size_t min_uncached_size = 2 << 10;

// A sender that is any slower does other work between its records, and none should wait for that.
Duration close_succession(std::uint32_t records, std::size_t bytes) {
  return std::chrono::nanoseconds(600 * records + bytes / 2);
}

}  // namespace

std::byte* Burst::spill() {
  copy_bytes(overflow_.data(), link_->own_tray.records(), held_);
  return overflow_.data() + held_;
}

[[gnu::noinline]] void Burst::review() {
  if (held_ != 0) publish();
  spilled_ = false;
  const Instant now = Clock::now();
  const Duration took = now - std::exchange(reviewed_, now);
  const bool close =
      std::exchange(timed_, true) && took < close_succession(records_allowed_ - countdown_, bytes_);
  gathering_ = close && (gathering_ || ipc::slower_than_memory(bytes_, took));
  joinable_ = gathering_ && link_->out.reserve(Tray::capacity) != nullptr ? link_->id : ChannelId{};
  countdown_ = records_allowed_ = gathering_ ? records_per_entry : records_per_trial;
  bytes_ = 0;
}

void Burst::publish() {
  const Bytes records(spilled_ ? overflow_.data() : link_->own_tray.records(), std::exchange(held_, 0));
  // There was room for the last of them, so only a corrupt ring has none.
  std::byte* const room = link_->out.reserve(records.size());
  if (room == nullptr) return;
  if (records.size() < min_uncached_size) {
    copy_bytes(room, records.data(), records.size());
  } else {
    link_->out.write_uncached(room, records);
  }
  link_->commit(records.size(), EntryKind::records);
  // Pairs with the fence in SameHostRoute::preview: the tray is refilled only after the commit.
  std::atomic_thread_fence(std::memory_order_release);
}

}  // namespace sluice::client::same_host
