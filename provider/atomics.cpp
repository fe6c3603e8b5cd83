// fi_atomic, fi_fetch_atomic, fi_compare_atomic and their many forms.
#include <array>
#include <optional>

#include "provider/endpoint.hpp"

namespace sluice::provider {
namespace {

constexpr std::size_t most_bytes = std::size_t{1} << 30;

// libfabric has three families of calls, each with operations of its own.
enum class Family : std::uint8_t { plain, fetch, compare };

// Both in libfabric's order. Its complex and 128-bit types are missing.
constexpr std::array<std::optional<Number>, FI_LONG_DOUBLE + 1> numbers{
    Number::i8,  Number::u8,  Number::i16, Number::u16,  Number::i32,  Number::u32,        Number::i64,
    Number::u64, Number::f32, Number::f64, std::nullopt, std::nullopt, Number::long_double};
constexpr std::array<Op, FI_MSWAP + 1> ops{Op::min,
                                           Op::max,
                                           Op::add,
                                           Op::multiply,
                                           Op::logical_or,
                                           Op::logical_and,
                                           Op::bit_or,
                                           Op::bit_and,
                                           Op::logical_xor,
                                           Op::bit_xor,
                                           Op::read,
                                           Op::swap,
                                           Op::compare_swap,
                                           Op::swap_if_unequal,
                                           Op::swap_if_less_or_equal,
                                           Op::swap_if_less,
                                           Op::swap_if_greater_or_equal,
                                           Op::swap_if_greater,
                                           Op::masked_swap};

// Nothing if the family has no such operation. Callers of a later libfabric pass values that these
// enumerations lack, so they are taken as integers.
std::optional<Update> translate(Family family, unsigned type, unsigned op) {
  if (type >= numbers.size() || !numbers[type] || op >= ops.size()) return std::nullopt;
  const Update update{ops[op], *numbers[type]};
  if (!supported(update.op, update.type) || takes_compare(update.op) != (family == Family::compare) ||
      (update.op == Op::read && family == Family::plain)) {
    return std::nullopt;
  }
  return update;
}

using Elements = std::span<const fi_ioc>;

fi_ioc elements_of(const void* first, std::size_t count) { return {piece_of(first, 0).iov_base, count}; }

// A list of elements, in bytes.
class Pieces {
 public:
  [[nodiscard]] bool take(Elements elements, Number type) {
    if (elements.size() > iov_limit) return false;
    for (const fi_ioc& run : elements) {
      if (run.count > most_bytes) return false;
      pieces_[count_++] = {run.addr, run.count * size_of(type)};
    }
    return true;
  }

  [[nodiscard]] std::span<const iovec> list() const { return {pieces_.data(), count_}; }
  [[nodiscard]] ConstBuffer bytes() const { return ConstBuffer::from_pieces(list()); }

 private:
  std::array<iovec, iov_limit> pieces_;
  std::size_t count_ = 0;
};

struct Atomic {
  Family family;
  unsigned type;
  unsigned op;
  Elements operands;
  Elements results{};
  Elements compares{};
  std::size_t remote_count = SIZE_MAX;
};

ssize_t post(Endpoint& self, Access access, const Atomic& atomic) {
  std::optional<Update> update = translate(atomic.family, atomic.type, atomic.op);
  if (!update) return -FI_EOPNOTSUPP;
  Pieces operands;
  Pieces results;
  Pieces compares;
  const bool reads = update->op == Op::read;
  if (!operands.take(reads ? Elements{} : atomic.operands, update->type) ||
      !results.take(atomic.results, update->type) || !compares.take(atomic.compares, update->type)) {
    return -FI_EINVAL;
  }
  update->operand = operands.bytes();
  update->compare = compares.bytes();
  const std::size_t size = reads ? results.bytes().size() : update->operand.size();
  if (size > most_bytes) return -FI_EMSGSIZE;
  if ((atomic.family != Family::plain && results.bytes().size() != size) ||
      (atomic.family == Family::compare && update->compare.size() != size) ||
      (atomic.remote_count <= most_bytes && size > atomic.remote_count * size_of(update->type))) {
    return -FI_EINVAL;
  }
  access.flags =
      (access.flags & ~access_kinds) | FI_ATOMIC | (atomic.family == Family::plain ? FI_WRITE : FI_READ);
  return self.update(access, *update, results.list());
}

void require_host(const Endpoint& self, void* const* descriptors, std::size_t count) {
  if (flags_of(self.caps(), descriptors, count) != 0)
    throw Error(Errc::invalid_argument, "atomics take only host memory");
}

ssize_t post_described(Endpoint& self, const fi_msg_atomic& message, std::uint64_t flags, Family family,
                       Elements results = {}, Elements compares = {}) {
  if ((flags & ~access_flags) != 0) return -FI_EBADFLAGS;
  if (message.rma_iov_count != 1) return -FI_EINVAL;
  require_host(self, message.desc, message.iov_count);
  const fi_rma_ioc& remote = *message.rma_iov;
  return post(self,
              {message.addr, remote.addr, remote.key, self.sends().with_completion(flags), message.context,
               message.data},
              {family,
               message.datatype,
               message.op,
               {message.msg_iov, message.iov_count},
               results,
               compares,
               remote.count});
}

ssize_t plain_pieces(Endpoint& self, const fi_ioc* operands, void** descriptors, std::size_t count,
                     fi_addr_t peer, std::uint64_t address, std::uint64_t key, unsigned type, unsigned op,
                     void* context) {
  require_host(self, descriptors, count);
  return post(self, {peer, address, key, self.sends().defaults(), context},
              {Family::plain, type, op, {operands, count}});
}

ssize_t plain(Endpoint& self, const void* operand, std::size_t count, void* descriptor, fi_addr_t peer,
              std::uint64_t address, std::uint64_t key, unsigned type, unsigned op, void* context) {
  const fi_ioc operands = elements_of(operand, count);
  return plain_pieces(self, &operands, &descriptor, 1, peer, address, key, type, op, context);
}

ssize_t plain_described(Endpoint& self, const fi_msg_atomic* message, std::uint64_t flags) {
  return post_described(self, *message, flags, Family::plain);
}

ssize_t inject(Endpoint& self, const void* operand, std::size_t count, fi_addr_t peer, std::uint64_t address,
               std::uint64_t key, unsigned type, unsigned op) {
  const fi_ioc operands = elements_of(operand, count);
  return post(self, {peer, address, key, FI_INJECT}, {Family::plain, type, op, {&operands, 1}});
}

ssize_t fetch_pieces(Endpoint& self, const fi_ioc* operands, void** descriptors, std::size_t count,
                     fi_ioc* results, void** result_descriptors, std::size_t result_count, fi_addr_t peer,
                     std::uint64_t address, std::uint64_t key, unsigned type, unsigned op, void* context) {
  require_host(self, descriptors, count);
  require_host(self, result_descriptors, result_count);
  return post(self, {peer, address, key, self.sends().defaults(), context},
              {Family::fetch, type, op, {operands, count}, {results, result_count}});
}

ssize_t fetch(Endpoint& self, const void* operand, std::size_t count, void* descriptor, void* result,
              void* result_descriptor, fi_addr_t peer, std::uint64_t address, std::uint64_t key,
              unsigned type, unsigned op, void* context) {
  const fi_ioc operands = elements_of(operand, count);
  fi_ioc results = elements_of(result, count);
  return fetch_pieces(self, &operands, &descriptor, 1, &results, &result_descriptor, 1, peer, address, key,
                      type, op, context);
}

ssize_t fetch_described(Endpoint& self, const fi_msg_atomic* message, fi_ioc* results,
                        void** result_descriptors, std::size_t result_count, std::uint64_t flags) {
  require_host(self, result_descriptors, result_count);
  return post_described(self, *message, flags, Family::fetch, {results, result_count});
}

ssize_t compare_pieces(Endpoint& self, const fi_ioc* operands, void** descriptors, std::size_t count,
                       const fi_ioc* compares, void** compare_descriptors, std::size_t compare_count,
                       fi_ioc* results, void** result_descriptors, std::size_t result_count, fi_addr_t peer,
                       std::uint64_t address, std::uint64_t key, unsigned type, unsigned op, void* context) {
  require_host(self, descriptors, count);
  require_host(self, compare_descriptors, compare_count);
  require_host(self, result_descriptors, result_count);
  return post(
      self, {peer, address, key, self.sends().defaults(), context},
      {Family::compare, type, op, {operands, count}, {results, result_count}, {compares, compare_count}});
}

ssize_t compare(Endpoint& self, const void* operand, std::size_t count, void* descriptor,
                const void* compared, void* compare_descriptor, void* result, void* result_descriptor,
                fi_addr_t peer, std::uint64_t address, std::uint64_t key, unsigned type, unsigned op,
                void* context) {
  const fi_ioc operands = elements_of(operand, count);
  const fi_ioc compares = elements_of(compared, count);
  fi_ioc results = elements_of(result, count);
  return compare_pieces(self, &operands, &descriptor, 1, &compares, &compare_descriptor, 1, &results,
                        &result_descriptor, 1, peer, address, key, type, op, context);
}

ssize_t compare_described(Endpoint& self, const fi_msg_atomic* message, const fi_ioc* compares,
                          void** compare_descriptors, std::size_t compare_count, fi_ioc* results,
                          void** result_descriptors, std::size_t result_count, std::uint64_t flags) {
  require_host(self, compare_descriptors, compare_count);
  require_host(self, result_descriptors, result_count);
  return post_described(self, *message, flags, Family::compare, {results, result_count},
                        {compares, compare_count});
}

int describe_atomic(Family family, unsigned type, unsigned op, fi_atomic_attr& attributes) {
  const std::optional<Update> update = translate(family, type, op);
  if (!update) return -FI_EOPNOTSUPP;
  attributes = {.count = most_bytes / size_of(update->type), .size = size_of(update->type)};
  return 0;
}

template <Family Which>
int valid(Endpoint& /*self*/, unsigned type, unsigned op, std::size_t* count) {
  fi_atomic_attr attributes{};
  const int result = describe_atomic(Which, type, op, attributes);
  if (count != nullptr) *count = attributes.count;
  return result;
}

}  // namespace

int query_atomic(Domain& /*domain*/, unsigned type, unsigned op, fi_atomic_attr* attributes,
                 std::uint64_t flags) {
  if (flags == FI_TAGGED) return -FI_EOPNOTSUPP;
  if (flags != 0 && flags != FI_FETCH_ATOMIC && flags != FI_COMPARE_ATOMIC) return -FI_EBADFLAGS;
  if (attributes == nullptr) return -FI_EINVAL;
  const Family fetching = flags == FI_FETCH_ATOMIC ? Family::fetch : Family::compare;
  return describe_atomic(flags == 0 ? Family::plain : fetching, type, op, *attributes);
}

const fi_ops_atomic atomic_ops{
    .size = sizeof(fi_ops_atomic),
    .write = call<Endpoint, plain>,
    .writev = call<Endpoint, plain_pieces>,
    .writemsg = call<Endpoint, plain_described>,
    .inject = call<Endpoint, inject>,
    .readwrite = call<Endpoint, fetch>,
    .readwritev = call<Endpoint, fetch_pieces>,
    .readwritemsg = call<Endpoint, fetch_described>,
    .compwrite = call<Endpoint, compare>,
    .compwritev = call<Endpoint, compare_pieces>,
    .compwritemsg = call<Endpoint, compare_described>,
    .writevalid = call<Endpoint, valid<Family::plain>>,
    .readwritevalid = call<Endpoint, valid<Family::fetch>>,
    .compwritevalid = call<Endpoint, valid<Family::compare>>,
};

}  // namespace sluice::provider
