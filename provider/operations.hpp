// What must be remembered of an operation until it completes. Used under the domain's lock.
#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "sluice/buffer.hpp"
#include "sluice/types.hpp"

namespace sluice::provider {

struct SharedBuffer;

struct alignas(64) Operation {
  // Copies of what libfabric lets the caller reuse at once, and Sluice reads until completion.
  struct Copies {
    std::vector<iovec> pieces;
    std::vector<std::byte> bytes;
  };

  static Operation& of(Context context) {
    return *reinterpret_cast<Operation*>(context);  // NOLINT(*-int-to-ptr)
  }
  [[nodiscard]] Context as_context() { return Context{reinterpret_cast<std::uintptr_t>(this)}; }

  // Its own view of the caller's pieces. If one of these throws, the operation is lost only to reuse.
  [[gnu::always_inline]] Buffer keep(std::span<const iovec> pieces, MemoryKind kind = MemoryKind::host) {
    return pieces.size() <= 1 ? Buffer::from_pieces(pieces, kind) : keep_pieces(pieces, kind);
  }
  Buffer keep_pieces(std::span<const iovec> pieces, MemoryKind kind);
  ConstBuffer keep_bytes(const ConstBuffer& first,
                         const ConstBuffer& second = {});  // joined; only a lone one may be on a device

  void* context = nullptr;
  std::uint64_t flags = 0;  // the direction, the kind, and FI_COMPLETION; 0 while it is free
  void* buffer = nullptr;
  std::size_t capacity = 0;
  Ticket ticket{};
  SharedBuffer* part_of = nullptr;  // the multi-receive buffer that `buffer` lies in
  Operation* next_free = nullptr;
  std::unique_ptr<Copies> copies;  // made on first need, and kept for the next operation
};
static_assert(sizeof(Operation) == 64);

// Operations never move, and are reused most recent first, so the steady state allocates nothing.
class Operations {
 public:
  // Null at the limit.
  Operation* acquire() {
    if (free_ == nullptr) [[unlikely]]
      return grow();
    Operation* operation = free_;
    free_ = operation->next_free;
    __builtin_prefetch(free_);  // after a deep queue, the list is scattered and cold
    return operation;
  }

  void release(Operation& operation) {
    operation.flags = 0;
    operation.next_free = free_;
    free_ = &operation;
  }

  // A send or receive under way with this context, or null. It looks at them all, as only fi_cancel asks.
  [[nodiscard]] const Operation* find(const void* context) const;

 private:
  Operation* grow();

  Operation* free_ = nullptr;
  std::deque<Operation> all_;
};

}  // namespace sluice::provider
