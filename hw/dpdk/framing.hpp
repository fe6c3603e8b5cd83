// Ethernet, ARP, IPv4, ICMP and UDP headers, as they are on the wire.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "core/bytes.hpp"
#include "hw/driver.hpp"

namespace sluice::hw::dpdk {

using Mac = std::array<std::uint8_t, 6>;
inline constexpr Mac broadcast_mac{0xff, 0xff, 0xff, 0xff, 0xff, 0xff};

// A big-endian number at any alignment, so that headers need no packing.
template <class Number>
class Big {
 public:
  constexpr Big() = default;
  // NOLINTBEGIN(google-explicit-constructor): it stands for the number
  constexpr Big(Number value) : bytes_(std::bit_cast<Raw>(swap(value))) {}
  constexpr operator Number() const { return swap(std::bit_cast<Number>(bytes_)); }
  // NOLINTEND(google-explicit-constructor)

 private:
  using Raw = std::array<std::byte, sizeof(Number)>;

  static constexpr Number swap(Number value) {
    if constexpr (sizeof value == 2) {
      return __builtin_bswap16(value);
    } else {
      return Number{__builtin_bswap32(raw(value))};
    }
  }

  Raw bytes_{};
};
using Big16 = Big<std::uint16_t>;

inline constexpr std::uint16_t ethertype_ipv4 = 0x0800;
inline constexpr std::uint16_t ethertype_arp = 0x0806;
inline constexpr std::uint16_t ethertype_vlan = 0x8100;
inline constexpr std::uint8_t ipv4_without_options = 0x45;
inline constexpr std::uint16_t fragment_bits = 0x3fff;  // "more fragments" and the offset
inline constexpr std::uint8_t protocol_icmp = 1;
inline constexpr std::uint8_t protocol_udp = 17;

struct EthernetHeader {
  Mac destination{};
  Mac source{};
  Big16 type;
};

struct Ipv4Header {
  std::uint8_t version_and_length = ipv4_without_options;
  std::uint8_t service = 0;
  Big16 size;
  Big16 id;
  Big16 fragment = 0x4000;  // "don't", which also lets the id stay zero (RFC 6864)
  std::uint8_t hops_left = 64;
  std::uint8_t protocol = 0;
  std::uint16_t checksum = 0;
  Big<Ipv4> source;
  Big<Ipv4> destination;
};

// Frames carry their own CRC, so this driver reads no UDP checksum, which also suits veth, where the kernel
// leaves it unfinished. It sends one only where the NIC does the sum, because a kernel that receives the
// frames can then join them (GRO). Kernel sockets always send one. A zero here proves that a packet is a
// single frame.
struct UdpHeader {
  Big16 source;
  Big16 destination;
  Big16 size;
  std::uint16_t checksum = 0;
};

struct FrameHeaders {
  EthernetHeader ethernet;
  Ipv4Header ip;
  UdpHeader udp;
};
static_assert(sizeof(FrameHeaders) == 42);

struct ArpPacket {
  static constexpr std::uint16_t request = 1;
  static constexpr std::uint16_t reply = 2;

  EthernetHeader ethernet;
  std::array<std::uint8_t, 6> format{0, 1, 8, 0, 6, 4};  // Ethernet and IPv4, and their sizes
  Big16 operation;
  Mac sender_mac{};
  Big<Ipv4> sender_ip;
  Mac target_mac{};
  Big<Ipv4> target_ip;
};
static_assert(sizeof(ArpPacket) == 42);

// The checksums that a device fills in as it sends.
struct ChecksumOffloads {
  bool ip = false;
  bool udp = false;
};

// Who a rail is on its link.
struct Station {
  Mac mac{};
  NetAddress address;
  std::uint8_t traffic_class = 0;
};

// Reads all of `frame` but its bytes.
FrameHeaders frame_headers(const Station& from, const Mac& next_hop, const Fragment& frame,
                           ChecksumOffloads offloads = {});

struct Packet {
  Bytes bytes;
  bool ip_checked = false;  // the device found its IP checksum right
};

struct Datagram {
  NetAddress source;
  bool checksummed = false;
  bool congested = false;
  Bytes payload;  // empty if the packet holds less than its headers claim
};

// Nothing unless `packet` is sound, unfragmented UDP for this address.
std::optional<Datagram> parse_datagram(const Packet& packet, NetAddress own);

std::optional<ArpPacket> parse_arp(Bytes packet);

// If `packet` is a ping for this station, writes the answer into `buffer` and returns it.
Bytes answer_ping(Bytes packet, const Station& own, MutableBytes buffer);

}  // namespace sluice::hw::dpdk
