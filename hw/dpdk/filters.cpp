#include "hw/dpdk/filters.hpp"

#include <linux/filter.h>

#include "core/error.hpp"
#include "hw/dpdk/framing.hpp"
#include "hw/socket.hpp"

namespace sluice::hw::dpdk {
namespace {

struct Rule {
  FieldTests tests;
  std::uint32_t keep_bytes;
};

constexpr std::uint32_t whole = ~0U;

FieldTests ip_for(Ipv4 own, std::uint8_t protocol) {
  return {{BPF_H, offsetof(FrameHeaders, ethernet.type), ethertype_ipv4},
          {BPF_B, offsetof(FrameHeaders, ip.protocol), protocol},
          {BPF_W, offsetof(FrameHeaders, ip.destination), raw(own)}};
}

FieldTests udp_for(NetAddress own) {
  FieldTests tests = ip_for(own.ip, protocol_udp);
  tests.push_back({BPF_H, offsetof(FrameHeaders, udp.destination), own.port});
  tests.push_back({BPF_B, offsetof(FrameHeaders, ip.version_and_length), ipv4_without_options});
  tests.push_back({BPF_H, offsetof(FrameHeaders, ip.fragment), 0, fragment_bits});
  return tests;
}

// The first rule whose tests all pass decides. Classic BPF, which needs no privilege.
void attach(int socket, std::vector<Rule> rules) {
  rules.push_back({{}, 0});
  std::vector<sock_filter> code;
  for (const Rule& rule : rules) {
    const std::size_t next_rule = code.size() + 3 * rule.tests.size() + 1;
    for (const FieldTest& test : rule.tests) {
      code.push_back({static_cast<std::uint16_t>(BPF_LD | BPF_ABS | test.width), 0, 0, test.offset});
      code.push_back({BPF_ALU | BPF_AND | BPF_K, 0, 0, test.mask});
      code.push_back(
          {BPF_JMP | BPF_JEQ | BPF_K, 0, static_cast<std::uint8_t>(next_rule - code.size() - 1), test.value});
    }
    code.push_back({BPF_RET | BPF_K, 0, 0, rule.keep_bytes});
  }
  const sock_fprog program{static_cast<unsigned short>(code.size()), code.data()};
  if (!set_option(socket, SOL_SOCKET, SO_ATTACH_FILTER, program)) fail_system("attach a packet filter");
}

}  // namespace

FieldTests bare_udp_for(NetAddress own) {
  FieldTests tests = udp_for(own);
  tests.push_back({BPF_H, offsetof(FrameHeaders, udp.checksum), 0});
  return tests;
}

void filter_ring(int socket, NetAddress own, bool own_stack) {
  std::vector<Rule> rules{{bare_udp_for(own), whole}, {udp_for(own), sizeof(FrameHeaders)}};
  if (own_stack) {
    rules.push_back({ip_for(own.ip, protocol_icmp), whole});
    rules.push_back({{{BPF_H, offsetof(EthernetHeader, type), ethertype_arp}}, whole});
  }
  attach(socket, rules);
}

void filter_checksummed(int socket, NetAddress own) {
  attach(socket, {{bare_udp_for(own), 0}, {udp_for(own), whole}});
}

void filter_port_holder(int socket, int interface_index) {
  const FieldTests taken{{BPF_H, offsetof(UdpHeader, checksum), 0},
                         {BPF_W, static_cast<std::uint32_t>(SKF_AD_OFF + SKF_AD_IFINDEX),
                          static_cast<std::uint32_t>(interface_index)}};
  attach(socket, {{taken, 0}, {{}, whole}});
}

}  // namespace sluice::hw::dpdk
