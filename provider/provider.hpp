// What all parts of the provider share: its limits, its log, and Sluice's errors in libfabric's terms.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <rdma/providers/fi_log.h>

#include <cstddef>
#include <cstdint>
#include <exception>
#include <string_view>

#include "sluice/status.hpp"

namespace sluice::provider {

inline constexpr const char* provider_name = "sluice";

inline constexpr std::size_t iov_limit = 16;
inline constexpr std::size_t region_iov_limit = 1;  // of a registration, and of an operation's remote side
// Operations under way on one endpoint, and unread entries in one queue. Past it, posts get -FI_EAGAIN.
inline constexpr std::size_t queue_limit = std::size_t{1} << 22;

inline constexpr std::uint64_t message_caps = FI_MSG | FI_TAGGED;
inline constexpr std::uint64_t message_directions = FI_SEND | FI_RECV;
inline constexpr std::uint64_t access_caps = FI_RMA | FI_ATOMIC;
inline constexpr std::uint64_t origin_caps = FI_READ | FI_WRITE;
inline constexpr std::uint64_t target_caps = FI_REMOTE_READ | FI_REMOTE_WRITE;
inline constexpr std::uint64_t atomic_orders =
    FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW;

// Naming no kind of operation means messages, and naming no direction for a kind means all of its own.
constexpr std::uint64_t with_implied(std::uint64_t caps) {
  if ((caps & (message_caps | access_caps)) == 0) caps |= message_caps;
  if ((caps & message_caps) != 0 && (caps & message_directions) == 0) caps |= message_directions;
  if ((caps & access_caps) != 0 && (caps & (origin_caps | target_caps)) == 0)
    caps |= origin_caps | target_caps;
  return caps;
}

// The completion levels that wait for word from the peer.
inline constexpr std::uint64_t delivery_flags = FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE;
inline constexpr std::uint64_t remote_completion_flags = delivery_flags | FI_MATCH_COMPLETE;

// What may stand in an endpoint's op_flags.
inline constexpr std::uint64_t send_op_flags =
    FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | remote_completion_flags;
inline constexpr std::uint64_t receive_op_flags = FI_COMPLETION | FI_MULTI_RECV;

inline iovec piece_of(const void* bytes, std::size_t size) {
  return {const_cast<void*>(bytes), size};  // NOLINT(*-const-cast): what was constant is only read
}

void log(fi_log_level level, std::string_view text);

// A positive FI_E* number, as an error entry holds it.
int fabric_errno(Errc error);

// Logs the exception, and returns the negative number that stands for it.
int report(const std::exception& failure);

// For fi_cq_strerror and fi_eq_strerror. A provider error number is an Errc.
const char* describe_error(int number, char* buffer, std::size_t size);

}  // namespace sluice::provider
