#include "provider/completion_queue.hpp"

#include <algorithm>
#include <cstring>

namespace sluice::provider {
namespace {

// Small enough to stay in the first-level cache. It doubles when an application lets more pile up.
constexpr std::size_t first_capacity = 128;

template <class Format>
[[gnu::always_inline]] inline ssize_t read(CompletionQueue& queue, void* buffer, std::size_t count) {
  return queue.read<Format>(buffer, count, nullptr);
}

template <class Format>
ssize_t wait_and_read(CompletionQueue& queue, void* buffer, std::size_t count, const void* condition,
                      int timeout) {
  return queue.wait_and_read<Format>(buffer, count, nullptr, condition, timeout);
}

int signal_queue(fid_cq* handle) { return object_of<CompletionQueue>(handle).signal(); }

const char* error_text(fid_cq* /*queue*/, int number, const void* /*data*/, char* buffer, std::size_t size) {
  return describe_error(number, buffer, size);
}

constexpr fi_ops queue_base_ops = base_ops(call<CompletionQueue, close_object<CompletionQueue>>,
                                           call<CompletionQueue, &CompletionQueue::control>);
template <class Format>
constexpr fi_ops_cq queue_ops{
    .size = sizeof(fi_ops_cq),
    .read = call<CompletionQueue, read<Format>>,
    .readfrom = call<CompletionQueue, &CompletionQueue::read<Format>>,
    .readerr = call<CompletionQueue, &CompletionQueue::read_error>,
    .sread = call<CompletionQueue, wait_and_read<Format>>,
    .sreadfrom = call<CompletionQueue, &CompletionQueue::wait_and_read<Format>>,
    .signal = signal_queue,
    .strerror = error_text,
};

const fi_ops_cq* ops_for(fi_cq_format format) {
  switch (format) {
    case FI_CQ_FORMAT_CONTEXT:
      return &queue_ops<fi_cq_entry>;
    case FI_CQ_FORMAT_MSG:
      return &queue_ops<fi_cq_msg_entry>;
    case FI_CQ_FORMAT_DATA:
      return &queue_ops<fi_cq_data_entry>;
    case FI_CQ_FORMAT_TAGGED:
      return &queue_ops<fi_cq_tagged_entry>;
    default:
      return nullptr;
  }
}

}  // namespace

int CompletionQueue::open(Domain& domain, fi_cq_attr* attributes, fid_cq** handle, void* context) {
  if (attributes == nullptr || attributes->size > queue_limit) return -FI_EINVAL;
  if ((attributes->flags & ~FI_AFFINITY) != 0) return -FI_EBADFLAGS;
  if (attributes->format == FI_CQ_FORMAT_UNSPEC) attributes->format = FI_CQ_FORMAT_CONTEXT;
  const fi_ops_cq* format_ops = ops_for(attributes->format);
  if (format_ops == nullptr || !supported(attributes->wait_obj)) return -FI_ENOSYS;
  return open_object<CompletionQueue>(handle, domain, *attributes, *format_ops, context);
}

CompletionQueue::CompletionQueue(Domain& domain, const fi_cq_attr& attributes, const fi_ops_cq& format_ops,
                                 void* context)
    : DomainObject(domain, FI_CLASS_CQ, queue_base_ops, context),
      Waitable(lock(), users(), attributes.wait_obj),
      entries_(first_capacity),
      api_version_(domain.api_version()) {
  ops = table(format_ops);
}

template <class Format>
[[gnu::always_inline]] inline ssize_t CompletionQueue::read(void* buffer, std::size_t count,
                                                            fi_addr_t* sources) {
  // Open MPI reads until the queue is empty before it looks at what it got. Polling for that last read
  // would delay every message, and on a shared core would give the core away with work in hand.
  if (just_polled_ && !armed()) {
    just_polled_ = false;
  } else {
    progress();
    just_polled_ = !empty();
  }
  return take<Format>(buffer, count, sources);
}

// A threshold condition is only a hint, and is not followed.
template <class Format>
ssize_t CompletionQueue::wait_and_read(void* buffer, std::size_t count, fi_addr_t* sources,
                                       const void* /*condition*/, int timeout) {
  if (!can_wait()) return -FI_ENOSYS;
  wait_until([this] { return !empty() || signalled_; }, timeout);
  if (empty()) signalled_ = false;
  return take<Format>(buffer, count, sources);
}

template <class Format>
[[gnu::always_inline]] inline ssize_t CompletionQueue::take(void* buffer, std::size_t count,
                                                            fi_addr_t* sources) {
  if (empty()) return -FI_EAGAIN;
  if (count != 0 && head_->error != 0) return -FI_EAVAIL;
  const auto first = head_;
  const auto limit = first + static_cast<std::ptrdiff_t>(std::min<std::size_t>(count, tail_ - first));
  auto* into = static_cast<Format*>(buffer);
  auto entry = first;
  for (; entry != limit && entry->error == 0; ++entry) {
    std::memcpy(into++, &entry->fields, sizeof(Format));
    if (sources != nullptr) *sources++ = entry->source;
  }
  head_ = entry;
  // Starting over keeps to the same few cache lines.
  if (empty()) head_ = tail_ = entries_.begin();
  return entry - first;
}

// Member by member, because the structure has grown with libfabric's versions.
ssize_t CompletionQueue::read_error(fi_cq_err_entry* entry, std::uint64_t /*flags*/) {
  if (empty() || head_->error == 0) return -FI_EAGAIN;
  const Entry& failed = *head_++;
  std::memcpy(entry, &failed.fields, sizeof failed.fields);
  entry->olen = failed.overflow;
  entry->err = failed.error;
  entry->prov_errno = static_cast<int>(failed.cause);
  const bool has_data_size = api_version_ >= FI_VERSION(1, 5);
  if (!has_data_size || entry->err_data_size == 0) entry->err_data = nullptr;
  if (has_data_size) entry->err_data_size = 0;
  // 1.20 appended src_addr.
  if (api_version_ >= FI_VERSION(1, 20))
    std::memcpy(&entry->err_data_size + 1, &failed.source, sizeof(fi_addr_t));
  return 1;
}

int CompletionQueue::signal() {
  if (!can_wait()) return -FI_ENOSYS;
  signalled_ = true;
  interrupt();
  return 0;
}

// It leaves at least half free, so that moving entries costs a constant for each.
[[gnu::noinline]] void CompletionQueue::make_room() {
  const std::ptrdiff_t first = head_ - entries_.begin();
  const std::ptrdiff_t held = tail_ - head_;
  entries_.resize(std::max<std::size_t>(entries_.size(), 2 * held));  // first, since it may throw
  if (first != 0) std::copy_n(entries_.begin() + first, held, entries_.begin());
  head_ = entries_.begin();
  tail_ = head_ + held;
}

}  // namespace sluice::provider
