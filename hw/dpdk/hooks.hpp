// Extended BPF programs on a kernel interface's hooks. Each stays for as long as the descriptor that is
// returned, so a killed process leaves none behind.
#pragma once

#include "core/fd.hpp"
#include "core/net_address.hpp"

namespace sluice::hw::dpdk {

// Discards bare packets (see filters.hpp) once the ring has them, to spare them a trip through the IP stack.
// Empty where that is not possible: it takes Linux 6.6, CAP_BPF and CAP_NET_ADMIN.
Fd discard_after_ring(int interface_index, NetAddress own);

bool has_xdp_program(int interface_index);

// The program that af_xdp attaches takes all of a queue's traffic, and outlives a killed process. This puts
// one in its place that gives `xdp_socket` only the IP and ARP packets for `own`. Throws Error.
Fd steer_to_xdp_socket(int interface_index, int xdp_socket, Ipv4 own);

}  // namespace sluice::hw::dpdk
