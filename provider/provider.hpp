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
// Operations under way on one endpoint, and unread entries in one queue. Past it, posts get -FI_EAGAIN.
inline constexpr std::size_t queue_limit = std::size_t{1} << 22;

// The completion levels that wait for word from the peer.
inline constexpr std::uint64_t delivery_flags = FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE;
inline constexpr std::uint64_t remote_completion_flags = delivery_flags | FI_MATCH_COMPLETE;

// What may stand in an endpoint's op_flags.
inline constexpr std::uint64_t send_op_flags =
    FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | remote_completion_flags;
inline constexpr std::uint64_t receive_op_flags = FI_COMPLETION | FI_MULTI_RECV;

void log(fi_log_level level, std::string_view text);

// A positive FI_E* number, as an error entry holds it.
int fabric_errno(Errc error);

// Logs the exception, and returns the negative number that stands for it.
int report(const std::exception& failure);

// For fi_cq_strerror and fi_eq_strerror. A provider error number is an Errc.
const char* describe_error(int number, char* buffer, std::size_t size);

}  // namespace sluice::provider
