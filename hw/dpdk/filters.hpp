// The programs with which the kernel sorts the packets of an interface that a rail shares with it.
//
// A packet for the rail's address and port is "bare" if it has no UDP checksum, as from most dpdk rails,
// and "checksummed" if it may have come from a kernel socket and so may be many frames in one (see
// UdpHeader). Filters live and die with their descriptors, so a killed process leaves none behind. All throw
// Error.
#pragma once

#include <cstdint>
#include <vector>

#include "core/net_address.hpp"

namespace sluice::hw::dpdk {

// That a field of a packet, masked, has a value.
struct FieldTest {
  std::uint8_t width;  // BPF_B, BPF_H or BPF_W
  std::uint32_t offset;
  std::uint32_t value;
  std::uint32_t mask = ~0U;
};
using FieldTests = std::vector<FieldTest>;

FieldTests bare_udp_for(NetAddress own);

// For DPDK's packet socket: bare packets whole, and only the headers of checksummed ones, as a sign that
// they are waiting elsewhere. With `own_stack`, also ARP and ICMP.
void filter_ring(int socket, NetAddress own, bool own_stack);

// For another packet socket: checksummed packets only.
void filter_checksummed(int socket, NetAddress own);

// For the UDP socket on the rail's port: everything but what the ring has taken.
void filter_port_holder(int socket, int interface_index);

}  // namespace sluice::hw::dpdk
