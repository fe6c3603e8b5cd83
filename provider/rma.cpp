// fi_read, fi_write and their many forms.
#include "provider/endpoint.hpp"

namespace sluice::provider {
namespace {

template <std::uint64_t Way>
struct Forms {
  static ssize_t post(Endpoint& self, Access access, std::span<const iovec> pieces) {
    access.flags = (access.flags & ~access_kinds) | FI_RMA | Way;
    return Way == FI_READ ? self.read(access, pieces) : self.write(access, pieces);
  }

  static ssize_t of_pieces(Endpoint& self, const iovec* pieces, void** descriptors, std::size_t count,
                           fi_addr_t peer, std::uint64_t address, std::uint64_t key, void* context) {
    return post(
        self,
        {peer, address, key, self.sends().defaults() | flags_of(self.caps(), descriptors, count), context},
        {pieces, count});
  }

  static ssize_t of_bytes(Endpoint& self, const void* bytes, std::size_t size, void* descriptor,
                          fi_addr_t peer, std::uint64_t address, std::uint64_t key, void* context) {
    const iovec piece = piece_of(bytes, size);
    return post(self, {peer, address, key, self.sends().defaults() | flags_of(descriptor), context},
                {&piece, 1});
  }

  static ssize_t described(Endpoint& self, const fi_msg_rma* message, std::uint64_t flags) {
    if ((flags & ~access_flags) != 0) return -FI_EBADFLAGS;
    const std::span pieces(message->msg_iov, message->iov_count);
    if (message->rma_iov_count != 1) return -FI_EINVAL;
    const fi_rma_iov& remote = *message->rma_iov;
    if (ConstBuffer::from_pieces(pieces).size() > remote.len) return -FI_EINVAL;
    flags |= flags_of(self.caps(), message->desc, message->iov_count);
    if (Way == FI_READ) flags &= ~FI_REMOTE_CQ_DATA;
    return post(self,
                {message->addr, remote.addr, remote.key, self.sends().with_completion(flags),
                 message->context, message->data},
                pieces);
  }
};
using Reads = Forms<FI_READ>;
using Writes = Forms<FI_WRITE>;

ssize_t write_data(Endpoint& self, const void* bytes, std::size_t size, void* descriptor, std::uint64_t data,
                   fi_addr_t peer, std::uint64_t address, std::uint64_t key, void* context) {
  const iovec piece = piece_of(bytes, size);
  return Writes::post(
      self,
      {peer, address, key, self.sends().defaults() | FI_REMOTE_CQ_DATA | flags_of(descriptor), context, data},
      {&piece, 1});
}

ssize_t inject(Endpoint& self, const void* bytes, std::size_t size, fi_addr_t peer, std::uint64_t address,
               std::uint64_t key) {
  const iovec piece = piece_of(bytes, size);
  return Writes::post(self, {peer, address, key, FI_INJECT}, {&piece, 1});
}

ssize_t inject_data(Endpoint& self, const void* bytes, std::size_t size, std::uint64_t data, fi_addr_t peer,
                    std::uint64_t address, std::uint64_t key) {
  const iovec piece = piece_of(bytes, size);
  return Writes::post(self, {peer, address, key, FI_INJECT | FI_REMOTE_CQ_DATA, nullptr, data}, {&piece, 1});
}

}  // namespace

const fi_ops_rma rma_ops{
    .size = sizeof(fi_ops_rma),
    .read = call<Endpoint, Reads::of_bytes>,
    .readv = call<Endpoint, Reads::of_pieces>,
    .readmsg = call<Endpoint, Reads::described>,
    .write = call<Endpoint, Writes::of_bytes>,
    .writev = call<Endpoint, Writes::of_pieces>,
    .writemsg = call<Endpoint, Writes::described>,
    .inject = call<Endpoint, inject>,
    .writedata = call<Endpoint, write_data>,
    .injectdata = call<Endpoint, inject_data>,
};

}  // namespace sluice::provider
