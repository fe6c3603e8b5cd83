#include "provider/event_queue.hpp"

#include <algorithm>

namespace sluice::provider {
namespace {

ssize_t read_error(fid_eq* /*queue*/, fi_eq_err_entry* /*entry*/, std::uint64_t /*flags*/) {
  return -FI_EAGAIN;
}

const char* error_text(fid_eq* /*queue*/, int number, const void* /*data*/, char* buffer, std::size_t size) {
  return describe_error(number, buffer, size);
}

constexpr fi_ops queue_base_ops =
    base_ops(close_with_lock<EventQueue>, call<EventQueue, &EventQueue::control>);
constexpr fi_ops_eq queue_ops{
    .size = sizeof(fi_ops_eq),
    .read = call<EventQueue, &EventQueue::read>,
    .readerr = read_error,
    .write = call<EventQueue, &EventQueue::write>,
    .sread = call<EventQueue, &EventQueue::wait_and_read>,
    .strerror = error_text,
};

}  // namespace

EventQueue::EventQueue(Fabric& fabric, const fi_eq_attr& attributes, void* context)
    : Object(FI_CLASS_EQ, queue_base_ops, context, own_lock_),
      fabric_(fabric.users()),
      waitable_(attributes.wait_obj != FI_WAIT_NONE) {
  ops = table(queue_ops);
}

bool EventQueue::empty() const {
  const std::lock_guard guard(lock());
  return events_.empty();
}

ssize_t EventQueue::read(std::uint32_t* type, void* buffer, std::size_t size, std::uint64_t flags) {
  if (events_.empty()) return -FI_EAGAIN;
  const Event& event = events_.front();
  if (size < event.bytes.size()) return -FI_ETOOSMALL;
  *type = event.type;
  std::copy(event.bytes.begin(), event.bytes.end(), static_cast<std::byte*>(buffer));
  const auto copied = static_cast<ssize_t>(event.bytes.size());
  if ((flags & FI_PEEK) == 0) events_.pop_front();
  if (events_.empty()) bell_.silence();
  return copied;
}

ssize_t EventQueue::wait_and_read(std::uint32_t* type, void* buffer, std::size_t size, int timeout,
                                  std::uint64_t flags) {
  if (!waitable_) return -FI_ENOSYS;
  const Deadline limit = deadline_of(timeout);
  while (events_.empty() && Deadline::clock::now() < limit) {
    const Unlocked unlocked(lock());
    bell_.sleep(limit);
  }
  return read(type, buffer, size, flags);
}

ssize_t EventQueue::write(std::uint32_t type, const void* bytes, std::size_t size, std::uint64_t /*flags*/) {
  if (events_.size() >= queue_limit) return -FI_EAGAIN;
  const auto* first = static_cast<const std::byte*>(bytes);
  events_.push_back({type, {first, first + size}});
  if (events_.size() == 1) bell_.ring();
  return static_cast<ssize_t>(size);
}

int EventQueue::control(int command, void* argument) {
  return waitable_ ? describe_wait_object(bell_, command, argument) : -FI_ENODATA;
}

}  // namespace sluice::provider
