// Posting operations: fi_send, fi_recv and their many forms. The paths that MPI takes for small messages
// are inlined into each entry point, where the constant flags fold away.
#include <cstring>

#include "provider/endpoint.hpp"

namespace sluice::provider {
namespace {

// What fi_sendmsg and fi_recvmsg accept. Some callers repeat the kind and the direction there.
constexpr std::uint64_t send_flags = send_op_flags | FI_REMOTE_CQ_DATA | FI_MORE | FI_FENCE | FI_SEND;
constexpr std::uint64_t untagged_receive_flags = receive_op_flags | FI_MORE | FI_RECV | FI_MSG;
constexpr std::uint64_t tagged_receive_flags =
    FI_COMPLETION | FI_MORE | FI_RECV | FI_TAGGED | FI_PEEK | FI_CLAIM | FI_DISCARD | FI_REMOTE_CQ_DATA;

// What a peek with FI_CLAIM leaves in the caller's fi_context, for the receive that follows.
struct Claim {
  const Endpoint* owner;
  Message::Id id;
};
static_assert(sizeof(Claim) <= sizeof(fi_context));

SendOptions options_of(const Transfer& transfer) {
  SendOptions options{.lane = (transfer.flags & FI_TAGGED) != 0 ? tagged_lane : untagged_lane};
  if ((transfer.flags & FI_REMOTE_CQ_DATA) != 0) options.immediate = transfer.data;
  return options;
}

Filter filter_of(const Transfer& transfer) {
  return (transfer.flags & FI_TAGGED) != 0 ? Filter{Tag{transfer.tag}, ~transfer.ignore, tagged_lane}
                                           : any_untagged;
}

[[gnu::always_inline]] inline Buffer prepare_receive(Operation& operation, const Transfer& transfer) {
  const Buffer buffer = operation.keep(transfer.pieces, memory_kind(transfer.flags));
  operation.context = transfer.context;
  operation.flags = FI_RECV | (transfer.flags & (message_caps | FI_COMPLETION));
  operation.buffer = buffer.data();
  operation.capacity = buffer.size();
  return buffer;
}

}  // namespace

// A small message is copied out at once, so it needs no operation and its completion can be written now.
[[gnu::always_inline]] inline ssize_t Endpoint::send(const Transfer& transfer) {
  if (const int obstacle = sends_.obstacle(); obstacle != 0) [[unlikely]]
    return obstacle;
  const Peer peer = peers_->at(transfer.peer);
  if (peer == any_peer || transfer.pieces.size() > iov_limit) [[unlikely]]
    return -FI_EINVAL;
  const auto message = ConstBuffer::from_pieces(transfer.pieces, memory_kind(transfer.flags));
  if (message.size() > sluice::Endpoint::try_send_limit ||
      (transfer.flags & (remote_completion_flags | FI_FENCE)) != 0 ||
      endpoint_.try_send(peer, Tag{transfer.tag}, message, options_of(transfer)) != Errc::ok) {
    return post_send(Transfer(transfer), peer);  // a copy, so that the original can stay in registers
  }
  if ((transfer.flags & FI_COMPLETION) != 0) {
    sends_.queue->push() = {{transfer.context, FI_SEND | (transfer.flags & message_caps)}};
  }
  sends_.count();
  return 0;
}

[[gnu::noinline]] ssize_t Endpoint::post_send(const Transfer& transfer, Peer peer) {
  auto message = ConstBuffer::from_pieces(transfer.pieces, memory_kind(transfer.flags));
  const bool injected = (transfer.flags & FI_INJECT) != 0;
  if (injected && message.size() > sluice::Endpoint::try_send_limit) return -FI_EMSGSIZE;
  if ((transfer.flags & FI_FENCE) != 0 && (caps_ & FI_FENCE) == 0) return -FI_EBADFLAGS;
  if ((transfer.flags & FI_FENCE) != 0 && must_wait_for_fence(peer)) return -FI_EAGAIN;
  Operation* operation = operations_.acquire();
  if (operation == nullptr) return -FI_EAGAIN;
  message = injected ? operation->keep_bytes(message)
                     : ConstBuffer(operation->keep(transfer.pieces, memory_kind(transfer.flags)));
  SendOptions options = options_of(transfer);
  options.synchronous = (transfer.flags & FI_MATCH_COMPLETE) != 0;
  options.delivered = (transfer.flags & delivery_flags) != 0;
  operation->context = transfer.context;
  operation->flags = FI_SEND | (transfer.flags & (message_caps | FI_COMPLETION));
  operation->ticket = endpoint_.post_send(operation->as_context(), peer, Tag{transfer.tag}, message, options);
  fences_.begun(peer);
  return 0;
}

[[gnu::always_inline]] inline ssize_t Endpoint::inject(const Transfer& transfer) {
  if (!sends_.enabled) [[unlikely]]
    return -FI_EOPBADSTATE;
  const Peer peer = peers_->at(transfer.peer);
  if (peer == any_peer) [[unlikely]]
    return -FI_EINVAL;
  const auto message = ConstBuffer::from_pieces(transfer.pieces);
  if (message.size() > sluice::Endpoint::try_send_limit) [[unlikely]]
    return -FI_EMSGSIZE;
  const Errc result = endpoint_.try_send(peer, Tag{transfer.tag}, message, options_of(transfer));
  if (result != Errc::ok) [[unlikely]] {
    // A caller that relies on automatic progress only ever tries again.
    if (result == Errc::would_block) progress();
    return -fabric_errno(result);
  }
  sends_.count();
  return 0;
}

// Nothing if the address is not in the vector.
[[gnu::always_inline]] inline std::optional<Peer> Endpoint::source_of(const Transfer& transfer) const {
  if (transfer.peer == FI_ADDR_UNSPEC || (caps_ & FI_DIRECTED_RECV) == 0) return any_peer;
  const Peer peer = peers_->at(transfer.peer);
  if (peer == any_peer) [[unlikely]]
    return std::nullopt;
  return peer;
}

[[gnu::always_inline]] inline ssize_t Endpoint::receive(const Transfer& transfer) {
  if (const int obstacle = receives_.obstacle(); obstacle != 0) [[unlikely]]
    return obstacle;
  const bool untagged = (transfer.flags & FI_TAGGED) == 0;
  const bool multiple = untagged && (transfer.flags & FI_MULTI_RECV) != 0;
  const std::optional<Peer> source = source_of(transfer);
  if (!source || transfer.pieces.size() > (multiple ? 1 : iov_limit)) [[unlikely]]
    return -FI_EINVAL;
  Operation* operation = operations_.acquire();
  if (operation == nullptr) [[unlikely]]
    return -FI_EAGAIN;
  const Buffer buffer = prepare_receive(*operation, transfer);
  if (multiple || (untagged && multi_receive_.waiting())) {
    multi_receive_.post(*operation, buffer, *source, !multiple);
  } else {
    operation->ticket = endpoint_.post_receive(operation->as_context(), *source, filter_of(transfer), buffer);
  }
  return 0;
}

// The answer is the entry, so there is one whatever the flags say. Counters count only real receives.
ssize_t Endpoint::peek(const Transfer& transfer) {
  if (const int obstacle = receives_.obstacle(); obstacle != 0) return obstacle;
  const std::optional<Peer> source = source_of(transfer);
  const bool discards = (transfer.flags & FI_DISCARD) != 0;
  const bool claims = !discards && (transfer.flags & FI_CLAIM) != 0;
  if (!source || (claims && transfer.context == nullptr)) return -FI_EINVAL;

  std::optional<Status> found = endpoint_.probe(*source, filter_of(transfer));
  if (found && found->ok() && (claims || discards)) {
    const std::optional<Message> message = endpoint_.claim(found->peer, filter_of(transfer));
    found = message ? std::optional(message->status) : std::nullopt;
    if (message && discards) endpoint_.discard(*message);
    if (message && claims) {
      const Claim claim{this, message->id};
      std::memcpy(transfer.context, &claim, sizeof claim);
    }
  }

  Entry entry =
      describe_message(transfer.context, FI_TAGGED, found.value_or(Status{.tag = Tag{transfer.tag}}));
  entry.cause = found ? found->error : Errc::ok;
  entry.error = found ? fabric_errno(found->error) : FI_ENOMSG;
  receives_.queue->push() = entry;
  return 0;
}

ssize_t Endpoint::receive_claimed(const Transfer& transfer) {
  if (const int obstacle = receives_.obstacle(); obstacle != 0) return obstacle;
  Claim claim{};
  if (transfer.context != nullptr) std::memcpy(&claim, transfer.context, sizeof claim);
  if (claim.owner != this || transfer.pieces.size() > iov_limit) return -FI_EINVAL;

  if ((transfer.flags & FI_DISCARD) != 0) {
    endpoint_.discard({claim.id});
    if ((transfer.flags & FI_COMPLETION) != 0)
      receives_.queue->push() = {{transfer.context, FI_TAGGED | FI_RECV}};
  } else {
    Operation* operation = operations_.acquire();
    if (operation == nullptr) return -FI_EAGAIN;
    const Buffer buffer = prepare_receive(*operation, transfer);
    operation->ticket = endpoint_.post_receive(operation->as_context(), Message{claim.id}, buffer);
  }
  std::memset(transfer.context, 0, sizeof claim);
  return 0;
}

namespace {

// One template serves the untagged and the tagged form of a call where it can: the tagged one has the
// same arguments with a tag added, so the untagged one passes none.

template <std::uint64_t Kind, class... Tags>
struct Forms {
  [[gnu::always_inline]] static ssize_t send(Endpoint& self, const void* bytes, std::size_t size,
                                             void* descriptor, fi_addr_t peer, Tags... tag, void* context) {
    const iovec piece = piece_of(bytes, size);
    return self.send(
        {{&piece, 1}, peer, Kind | self.sends().defaults() | flags_of(descriptor), context, tag...});
  }

  static ssize_t send_pieces(Endpoint& self, const iovec* pieces, void** descriptors, std::size_t count,
                             fi_addr_t peer, Tags... tag, void* context) {
    return self.send({{pieces, count},
                      peer,
                      Kind | self.sends().defaults() | flags_of(self.caps(), descriptors, count),
                      context,
                      tag...});
  }

  [[gnu::always_inline]] static ssize_t send_data(Endpoint& self, const void* bytes, std::size_t size,
                                                  void* descriptor, std::uint64_t data, fi_addr_t peer,
                                                  Tags... tag, void* context) {
    const iovec piece = piece_of(bytes, size);
    Transfer transfer{{&piece, 1},
                      peer,
                      Kind | FI_REMOTE_CQ_DATA | self.sends().defaults() | flags_of(descriptor),
                      context,
                      tag...};
    transfer.data = data;
    return self.send(transfer);
  }

  [[gnu::always_inline]] static ssize_t inject(Endpoint& self, const void* bytes, std::size_t size,
                                               fi_addr_t peer, Tags... tag) {
    const iovec piece = piece_of(bytes, size);
    return self.inject({{&piece, 1}, peer, Kind, nullptr, tag...});
  }

  [[gnu::always_inline]] static ssize_t inject_data(Endpoint& self, const void* bytes, std::size_t size,
                                                    std::uint64_t data, fi_addr_t peer, Tags... tag) {
    const iovec piece = piece_of(bytes, size);
    Transfer transfer{{&piece, 1}, peer, Kind | FI_REMOTE_CQ_DATA, nullptr, tag...};
    transfer.data = data;
    return self.inject(transfer);
  }

  [[gnu::always_inline]] static ssize_t receive(Endpoint& self, void* bytes, std::size_t size,
                                                void* descriptor, fi_addr_t peer, Tags... tag, Tags... ignore,
                                                void* context) {
    const iovec piece{bytes, size};
    return self.receive({{&piece, 1},
                         peer,
                         Kind | self.receives().defaults() | flags_of(descriptor),
                         context,
                         tag...,
                         ignore...});
  }

  static ssize_t receive_pieces(Endpoint& self, const iovec* pieces, void** descriptors, std::size_t count,
                                fi_addr_t peer, Tags... tag, Tags... ignore, void* context) {
    return self.receive({{pieces, count},
                         peer,
                         Kind | self.receives().defaults() | flags_of(self.caps(), descriptors, count),
                         context,
                         tag...,
                         ignore...});
  }
};
using Untagged = Forms<FI_MSG>;
using Tagged = Forms<FI_TAGGED, std::uint64_t>;

Transfer transfer_of(const Endpoint& self, const fi_msg& message, std::uint64_t flags) {
  return {{message.msg_iov, message.iov_count},
          message.addr,
          (flags & ~message_caps) | FI_MSG | flags_of(self.caps(), message.desc, message.iov_count),
          message.context,
          0,
          0,
          message.data};
}

Transfer transfer_of(const Endpoint& self, const fi_msg_tagged& message, std::uint64_t flags) {
  return {{message.msg_iov, message.iov_count},
          message.addr,
          (flags & ~message_caps) | FI_TAGGED | flags_of(self.caps(), message.desc, message.iov_count),
          message.context,
          message.tag,
          message.ignore,
          message.data};
}

template <class Description>
ssize_t send_described(Endpoint& self, const Description* message, std::uint64_t flags) {
  if ((flags & ~(send_flags | message_caps)) != 0) return -FI_EBADFLAGS;
  return self.send(transfer_of(self, *message, self.sends().with_completion(flags)));
}

ssize_t receive_untagged(Endpoint& self, const fi_msg* message, std::uint64_t flags) {
  if ((flags & ~untagged_receive_flags) != 0) return -FI_EBADFLAGS;
  return self.receive(transfer_of(self, *message, self.receives().with_completion(flags)));
}

ssize_t receive_tagged(Endpoint& self, const fi_msg_tagged* message, std::uint64_t flags) {
  if ((flags & ~tagged_receive_flags) != 0) return -FI_EBADFLAGS;
  const Transfer transfer = transfer_of(self, *message, self.receives().with_completion(flags));
  if ((flags & FI_PEEK) != 0) return self.peek(transfer);
  if ((flags & FI_CLAIM) != 0) return self.receive_claimed(transfer);
  return (flags & FI_DISCARD) != 0 ? -FI_EBADFLAGS : self.receive(transfer);
}

}  // namespace

const fi_ops_msg Endpoint::untagged_ops{
    .size = sizeof(fi_ops_msg),
    .recv = call<Endpoint, Untagged::receive>,
    .recvv = call<Endpoint, Untagged::receive_pieces>,
    .recvmsg = call<Endpoint, receive_untagged>,
    .send = call<Endpoint, Untagged::send>,
    .sendv = call<Endpoint, Untagged::send_pieces>,
    .sendmsg = call<Endpoint, send_described<fi_msg>>,
    .inject = call<Endpoint, Untagged::inject>,
    .senddata = call<Endpoint, Untagged::send_data>,
    .injectdata = call<Endpoint, Untagged::inject_data>,
};

const fi_ops_tagged Endpoint::tagged_ops{
    .size = sizeof(fi_ops_tagged),
    .recv = call<Endpoint, Tagged::receive>,
    .recvv = call<Endpoint, Tagged::receive_pieces>,
    .recvmsg = call<Endpoint, receive_tagged>,
    .send = call<Endpoint, Tagged::send>,
    .sendv = call<Endpoint, Tagged::send_pieces>,
    .sendmsg = call<Endpoint, send_described<fi_msg_tagged>>,
    .inject = call<Endpoint, Tagged::inject>,
    .senddata = call<Endpoint, Tagged::send_data>,
    .injectdata = call<Endpoint, Tagged::inject_data>,
};

}  // namespace sluice::provider
