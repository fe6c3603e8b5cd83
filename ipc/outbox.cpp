#include "ipc/outbox.hpp"

namespace sluice::ipc {

std::size_t Outbox::flush_held() {
  std::size_t moved = 0;
  for (; !held_.empty(); held_.pop_front(), ++moved) {
    const Held& next = held_.front();
    std::byte* const room = ring_.reserve(next.bytes.size());
    if (room == nullptr) break;
    copy_bytes(room, next.bytes.data(), next.bytes.size());
    doorbell_due_ |= ring_.commit(next.bytes.size(), next.kind);
  }
  return moved;
}

bool Outbox::prepare_sleep() {
  const std::size_t wanted = held_.empty() ? refused_size_ : held_.front().bytes.size();
  if (wanted == 0 || ring_.request_wake(wanted)) return true;
  refused_size_ = 0;
  return false;
}

}  // namespace sluice::ipc
