#include "hw/dpdk/hooks.hpp"

#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <xdp/libxdp.h>

#include <memory>
#include <vector>

#include "core/error.hpp"
#include "core/log.hpp"
#include "hw/dpdk/filters.hpp"
#include "hw/dpdk/framing.hpp"

namespace sluice::hw::dpdk {
namespace {

using Code = std::vector<bpf_insn>;

std::int32_t immediate(std::uint32_t value) { return static_cast<std::int32_t>(value); }

Code compile_discard(const FieldTests& tests) {
  constexpr std::int32_t verdict_next = -1;  // TCX_NEXT and TCX_DROP, which are newer than our headers
  constexpr std::int32_t verdict_drop = 2;
  Code code{{BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_6, BPF_REG_1, 0, 0},  // where loads expect the packet
            {BPF_LDX | BPF_MEM | BPF_W, BPF_REG_0, BPF_REG_6, offsetof(__sk_buff, len), 0},
            {BPF_JMP32 | BPF_JLT | BPF_K, BPF_REG_0, 0, 0, sizeof(FrameHeaders)}};
  for (const FieldTest& test : tests) {
    code.push_back(
        {static_cast<std::uint8_t>(BPF_LD | BPF_ABS | test.width), 0, 0, 0, immediate(test.offset)});
    code.push_back({BPF_ALU | BPF_AND | BPF_K, BPF_REG_0, 0, 0, immediate(test.mask)});
    code.push_back({BPF_JMP32 | BPF_JNE | BPF_K, BPF_REG_0, 0, 0, immediate(test.value)});
  }
  for (std::size_t at = 0; at < code.size(); ++at) {  // every jump is to the second verdict
    if (BPF_CLASS(code[at].code) == BPF_JMP32) code[at].off = static_cast<std::int16_t>(code.size() + 1 - at);
  }
  for (const std::int32_t verdict : {verdict_drop, verdict_next}) {
    code.push_back({BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, verdict});
    code.push_back({BPF_JMP | BPF_EXIT, 0, 0, 0, 0});
  }
  return code;
}

Code compile_steering(int socket_map, Ipv4 own) {
  constexpr std::uint8_t load_word = BPF_LDX | BPF_MEM | BPF_W;
  constexpr std::uint8_t set = BPF_ALU64 | BPF_MOV | BPF_K;
  return {
      {set, BPF_REG_0, 0, 0, XDP_PASS},
      {load_word, BPF_REG_2, BPF_REG_1, offsetof(xdp_md, data), 0},
      {load_word, BPF_REG_3, BPF_REG_1, offsetof(xdp_md, data_end), 0},
      {BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_4, BPF_REG_2, 0, 0},
      {BPF_ALU64 | BPF_ADD, BPF_REG_4, 0, 0, sizeof(ArpPacket)},
      {BPF_JMP | BPF_JGT | BPF_X, BPF_REG_4, BPF_REG_3, 11, 0},  // too short: leave
      {BPF_LDX | BPF_MEM | BPF_H, BPF_REG_3, BPF_REG_2, offsetof(EthernetHeader, type), 0},
      {load_word, BPF_REG_4, BPF_REG_2, offsetof(FrameHeaders, ip.destination), 0},
      {BPF_JMP32 | BPF_JEQ | BPF_K, BPF_REG_3, 0, 2, htons(ethertype_ipv4)},  // to the comparison
      {BPF_JMP32 | BPF_JNE | BPF_K, BPF_REG_3, 0, 7, htons(ethertype_arp)},   // neither: leave
      {load_word, BPF_REG_4, BPF_REG_2, offsetof(ArpPacket, target_ip), 0},
      {BPF_JMP32 | BPF_JNE | BPF_K, BPF_REG_4, 0, 5, immediate(htonl(raw(own)))},  // another's: leave
      {BPF_LD | BPF_DW, BPF_REG_1, BPF_PSEUDO_MAP_FD, 0, socket_map},
      {},                                // the upper half of that
      {set, BPF_REG_2, 0, 0, 0},         // the map's only key
      {set, BPF_REG_3, 0, 0, XDP_PASS},  // once the socket has closed
      {BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_redirect_map},
      {BPF_JMP | BPF_EXIT, 0, 0, 0, 0},
  };
}

Fd attach(const Code& code, bpf_prog_type type, bpf_attach_type hook, int interface_index) {
  const Fd program(bpf_prog_load(type, "sluice", "", code.data(), code.size(), nullptr));
  return program ? Fd(bpf_link_create(program.get(), interface_index, hook, nullptr)) : Fd();
}

using Attached = std::unique_ptr<xdp_multiprog, decltype(&xdp_multiprog__close)>;

Attached xdp_programs_on(int interface_index) {
  xdp_multiprog* const programs = xdp_multiprog__get_from_ifindex(interface_index);
  return {libxdp_get_error(programs) == 0 ? programs : nullptr, xdp_multiprog__close};
}

}  // namespace

Fd discard_after_ring(int interface_index, NetAddress own) {
  constexpr auto tcx_ingress = static_cast<bpf_attach_type>(46);
  Fd link = attach(compile_discard(bare_udp_for(own)), BPF_PROG_TYPE_SCHED_CLS, tcx_ingress, interface_index);
  if (!link) {
    log::info("frames for {} also cross the kernel's IP stack, because a tcx program was refused: {}",
              to_string(own), errno_text());
  }
  return link;
}

bool has_xdp_program(int interface_index) { return xdp_programs_on(interface_index) != nullptr; }

Fd steer_to_xdp_socket(int interface_index, int xdp_socket, Ipv4 own) {
  const std::uint32_t key = 0;
  const Fd map(bpf_map_create(BPF_MAP_TYPE_XSKMAP, "sluice", sizeof key, sizeof xdp_socket, 1, nullptr));
  if (!map || bpf_map_update_elem(map.get(), &key, &xdp_socket, BPF_ANY) != 0) {
    fail_system("make a map for the XDP socket");
  }
  if (const Attached stock = xdp_programs_on(interface_index)) xdp_multiprog__detach(stock.get());
  Fd link = attach(compile_steering(map.get(), own), BPF_PROG_TYPE_XDP, BPF_XDP, interface_index);
  if (!link) fail_system("attach an XDP program");
  return link;
}

}  // namespace sluice::hw::dpdk
