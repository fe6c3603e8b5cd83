// Posting one-sided operations. Each completes once it has been applied, the strongest level that libfabric
// has, so that a wrong key or range is always reported. An injected one merely has no entry for success.
#include "provider/endpoint.hpp"

namespace sluice::provider {
namespace {

// A caller that only injects never reads its queue, and its operations would pile up.
constexpr std::size_t accesses_between_polls = 256;

AccessOptions options_of(const Access& access, std::size_t size) {
  AccessOptions options{.fence = (access.flags & FI_FENCE) != 0, .more = (access.flags & FI_MORE) != 0};
  if ((access.flags & FI_REMOTE_CQ_DATA) != 0) [[unlikely]] {
    const Tag tag{size | ((access.flags & FI_ATOMIC) != 0 ? atomic_notice : 0)};
    options.notice = Notice{.tag = tag, .immediate = access.data, .as_completion = true};
  }
  return options;
}

}  // namespace

// Calls `post` with a new operation, its target and its options.
template <class Post>
[[gnu::always_inline]] inline ssize_t Endpoint::begin(const Access& access, std::size_t size, Post post) {
  if (const int obstacle = direction_of(access.flags).obstacle(); obstacle != 0) [[unlikely]]
    return obstacle;
  const Peer peer = peers_->at(access.peer);
  if (peer == any_peer) [[unlikely]]
    return -FI_EINVAL;
  if ((access.flags & FI_INJECT) != 0 && size > sluice::Endpoint::try_send_limit) [[unlikely]]
    return -FI_EMSGSIZE;
  if ((access.flags & FI_FENCE) != 0 && must_wait_for_fence(peer)) [[unlikely]]
    return -FI_EAGAIN;
  if (++accesses_since_poll_ > accesses_between_polls) [[unlikely]]
    progress();
  Operation* operation = operations_.acquire();
  if (operation == nullptr) [[unlikely]]
    return -FI_EAGAIN;
  post(*operation, Target{peer, Key{access.key}, access.address}, options_of(access, size));
  operation->context = access.context;
  operation->flags = access.flags & (access_kinds | FI_COMPLETION);
  fences_.begun(peer);
  return 0;
}

ssize_t Endpoint::write(const Access& access, std::span<const iovec> pieces) {
  if (pieces.size() > iov_limit) [[unlikely]]
    return -FI_EINVAL;
  const auto bytes = ConstBuffer::from_pieces(pieces, memory_kind(access.flags));
  return begin(access, bytes.size(),
               [&](Operation& operation, const Target& target, const AccessOptions& options) {
                 const bool injected = (access.flags & FI_INJECT) != 0;
                 endpoint_.post_put(operation.as_context(), target,
                                    injected ? operation.keep_bytes(bytes)
                                             : ConstBuffer(operation.keep(pieces, memory_kind(access.flags))),
                                    options);
               });
}

ssize_t Endpoint::read(const Access& access, std::span<const iovec> pieces) {
  if (pieces.size() > iov_limit) [[unlikely]]
    return -FI_EINVAL;
  return begin(access, 0, [&](Operation& operation, const Target& target, const AccessOptions& options) {
    endpoint_.post_get(operation.as_context(), target, operation.keep(pieces, memory_kind(access.flags)),
                       options);
  });
}

ssize_t Endpoint::update(const Access& access, Update update, std::span<const iovec> results) {
  const std::size_t size =
      update.op == Op::read ? Buffer::from_pieces(results).size() : update.operand.size();
  return begin(access, size, [&](Operation& operation, const Target& target, AccessOptions options) {
    const bool copied_by_sluice = size == size_of(update.type);
    const bool reused =
        (access.flags & FI_INJECT) != 0 || !update.operand.contiguous() || !update.compare.contiguous();
    if (reused && !copied_by_sluice) {
      const std::byte* kept = operation.keep_bytes(update.operand, update.compare).data();
      update.operand = {kept, update.operand.size()};
      update.compare = {kept + update.operand.size(), update.compare.size()};
    }
    update.result = operation.keep(results);
    options.fence |= atomic_order_.needs_fence(target);
    endpoint_.post_accumulate(operation.as_context(), target, update, options);
  });
}

}  // namespace sluice::provider
