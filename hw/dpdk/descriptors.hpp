// Finding the descriptors that DPDK opens and does not tell of. For set-up.
#pragma once

#include <cstddef>
#include <set>

#include "core/bytes.hpp"

namespace sluice::hw::dpdk {

// This process's sockets of an address family.
std::set<int> sockets_of(int family);

// The epoll descriptor that watches `descriptor`, or -1.
int epoll_watching(int descriptor);

// Where a socket's rings are mapped; empty if they are not.
MutableBytes mapping_of(int socket);

}  // namespace sluice::hw::dpdk
