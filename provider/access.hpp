// What fi_rma's and fi_atomic's many calls have in common.
#pragma once

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>

#include <cstdint>

#include "provider/provider.hpp"

namespace sluice::provider {

struct Access {
  fi_addr_t peer;
  std::uint64_t address;
  std::uint64_t key;
  std::uint64_t flags;  // FI_RMA or FI_ATOMIC, and FI_READ or FI_WRITE, among the caller's
  void* context = nullptr;
  std::uint64_t data = 0;
};

inline constexpr std::uint64_t access_kinds = FI_RMA | FI_ATOMIC | FI_READ | FI_WRITE;

// What the calls with a message structure accept. Some callers repeat the kind and the direction there.
inline constexpr std::uint64_t access_flags =
    send_op_flags | FI_REMOTE_CQ_DATA | FI_MORE | FI_FENCE | access_kinds;

// Remote CQ data travels as a notice, whose tag is the operation's length, with this bit for an atomic.
inline constexpr std::uint64_t atomic_notice = std::uint64_t{1} << 63;

extern const fi_ops_rma rma_ops;
extern const fi_ops_atomic atomic_ops;

class Domain;
int query_atomic(Domain& domain, unsigned type, unsigned op, fi_atomic_attr* attributes, std::uint64_t flags);

}  // namespace sluice::provider
