#include "hw/dpdk/framing.hpp"

#include <rte_ip.h>

#include "hw/socket.hpp"

namespace sluice::hw::dpdk {
namespace {

struct PingHeaders {
  static constexpr std::uint8_t request = 8;
  static constexpr std::uint8_t reply = 0;

  EthernetHeader ethernet;
  Ipv4Header ip;
  std::uint8_t type = 0;
  std::uint8_t code = 0;
  std::uint16_t checksum = 0;
};

// What to put in a checksum field that is zero; and zero over bytes whose checksum is right.
std::uint16_t checksum_of(const void* bytes, std::size_t size) {
  return static_cast<std::uint16_t>(~rte_raw_cksum(bytes, size));
}

// The same, but four bytes at a time, since every frame has one.
std::uint16_t checksum_of(const Ipv4Header& header) {
  const auto words = std::bit_cast<std::array<std::uint32_t, 5>>(header);
  std::uint64_t sum = std::uint64_t{words[0]} + words[1] + words[2] + words[3] + words[4];
  sum = (sum & 0xffffU) + (sum >> 16U);  // under 2^20
  sum = (sum & 0xffffU) + (sum >> 16U);
  return static_cast<std::uint16_t>(~(sum + (sum >> 16U)));
}

Ipv4Header ip_header(const Station& from, Ipv4 to, std::uint8_t protocol, std::size_t payload_size,
                     bool offloaded = false) {
  Ipv4Header header{.service = protocol == protocol_udp ? from.traffic_class : std::uint8_t{0},
                    .size = static_cast<std::uint16_t>(sizeof header + payload_size),
                    .protocol = protocol,
                    .source = from.address.ip,
                    .destination = to};
  if (!offloaded) header.checksum = checksum_of(header);
  return header;
}

// Other flows leave from the dynamic ports. Nothing is sent back to them, so they need not be held.
std::uint16_t source_port(std::uint16_t own, std::uint8_t flow) {
  if (flow % flow_count == 0) return own;
  return static_cast<std::uint16_t>(0xc000U | (own + 1021U * (flow % flow_count)));
}

inline bool addressed_to(Ipv4 own, std::uint8_t protocol, const EthernetHeader& ethernet,
                         const Ipv4Header& ip, bool checked = false) {
  return ethernet.type == ethertype_ipv4 && ip.version_and_length == ipv4_without_options &&
         (ip.fragment & fragment_bits) == 0 && ip.protocol == protocol && Ipv4{ip.destination} == own &&
         (checked || checksum_of(ip) == 0);
}

}  // namespace

FrameHeaders frame_headers(const Station& from, const Mac& next_hop, const Fragment& frame,
                           ChecksumOffloads offloads) {
  const auto udp_size = static_cast<std::uint16_t>(sizeof(UdpHeader) + frame.size);
  FrameHeaders headers{{next_hop, from.mac, ethertype_ipv4},
                       ip_header(from, frame.remote.ip, protocol_udp, udp_size, offloads.ip),
                       {source_port(from.address.port, frame.flow), frame.remote.port, udp_size}};
  if (offloads.udp) {  // the device goes on from the sum of the pseudo-header
    const auto ip = std::bit_cast<rte_ipv4_hdr>(headers.ip);
    headers.udp.checksum = rte_ipv4_phdr_cksum(&ip, 0);
  }
  return headers;
}

std::optional<Datagram> parse_datagram(const Packet& packet, NetAddress own) {
  FrameHeaders headers;
  Bytes rest(packet.bytes.data(), packet.bytes.size());
  if (!take(rest, headers) ||
      !addressed_to(own.ip, protocol_udp, headers.ethernet, headers.ip, packet.ip_checked) ||
      headers.udp.destination != own.port || headers.udp.size < sizeof(UdpHeader) ||
      headers.ip.size != sizeof(Ipv4Header) + headers.udp.size) {
    return std::nullopt;
  }
  const std::size_t size = headers.udp.size - sizeof(UdpHeader);  // a short frame is padded
  return Datagram{.source = {headers.ip.source, headers.udp.source},
                  .checksummed = headers.udp.checksum != 0,
                  .congested = marks_congestion(headers.ip.service),
                  .payload = rest.first(size <= rest.size() ? size : 0)};
}

std::optional<ArpPacket> parse_arp(Bytes packet) {
  ArpPacket arp;
  const bool sound = take(packet, arp) && arp.ethernet.type == ethertype_arp &&
                     arp.format == ArpPacket{}.format && (arp.sender_mac[0] & 1U) == 0;  // not a group
  return sound ? std::optional(arp) : std::nullopt;
}

Bytes answer_ping(Bytes packet, const Station& own, MutableBytes buffer) {
  PingHeaders ping;
  Bytes echoed = packet;
  if (!take(echoed, ping) || !addressed_to(own.address.ip, protocol_icmp, ping.ethernet, ping.ip) ||
      ping.type != PingHeaders::request) {
    return {};
  }
  constexpr std::size_t icmp_offset = offsetof(PingHeaders, type);
  const std::size_t size = sizeof(EthernetHeader) + ping.ip.size;
  if (size < sizeof ping || size > std::min(packet.size(), buffer.size()) ||
      checksum_of(&packet[icmp_offset], size - icmp_offset) != 0) {
    return {};
  }
  const PingHeaders answer{{ping.ethernet.source, own.mac, ethertype_ipv4},
                           ip_header(own, ping.ip.source, protocol_icmp, size - icmp_offset),
                           PingHeaders::reply};
  copy_bytes(store(buffer.data(), answer), echoed.data(), size - sizeof answer);
  store(&buffer[offsetof(PingHeaders, checksum)], checksum_of(&buffer[icmp_offset], size - icmp_offset));
  return buffer.first(size);
}

}  // namespace sluice::hw::dpdk
