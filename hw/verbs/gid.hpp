// Which of a port's GIDs to send from, and how a peer is addressed from there.
#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <span>
#include <string_view>
#include <tuple>

#include "core/bytes.hpp"
#include "core/net_address.hpp"

namespace sluice::hw::verbs {

inline std::optional<Ipv4> ipv4_of(const ibv_gid& gid) {
  if (gid.global.subnet_prefix != 0 || be64toh(gid.global.interface_id) >> 32U != 0xffff) return std::nullopt;
  return Ipv4{static_cast<std::uint32_t>(be64toh(gid.global.interface_id))};
}

inline bool is_link_local(const ibv_gid& gid) {
  if (const auto ip = ipv4_of(gid)) return raw(*ip) >> 16U == 0xa9fe;
  return be64toh(gid.global.subnet_prefix) >> 54U == 0xfe80 >> 6U;
}

// RoCE v1 and link-local addresses do not cross routers. Ties go to the lowest index, which on InfiniBand is
// the port's own GUID. Null if there is none.
inline const ibv_gid_entry* best_gid(std::span<const ibv_gid_entry> table, std::optional<Ipv4> wanted) {
  const auto merit = [&](const ibv_gid_entry& entry) {
    const auto ip = ipv4_of(entry.gid);
    return std::tuple(entry.gid_type == IBV_GID_TYPE_ROCE_V2, ip && ip == wanted, !is_link_local(entry.gid),
                      ip.has_value(), ~entry.gid_index);
  };
  const auto best = std::max_element(table.begin(), table.end(),
                                     [&](const auto& a, const auto& b) { return merit(a) < merit(b); });
  return best == table.end() ? nullptr : &*best;
}

// Ends of different kinds would drop each other's packets in silence.
inline std::string_view kind_of(const ibv_gid_entry& entry) {
  if (entry.gid_type == IBV_GID_TYPE_IB) return "verbs/ib";
  if (entry.gid_type != IBV_GID_TYPE_ROCE_V2) return "verbs/roce1";
  return ipv4_of(entry.gid) ? "verbs/roce2/ipv4" : "verbs/roce2/ipv6";
}

// Where a port is on the fabric.
struct [[gnu::packed]] Location {
  std::array<std::uint8_t, sizeof(ibv_gid)> gid{};
  std::uint16_t lid = 0;

  friend bool operator==(const Location&, const Location&) = default;
};

// All that a port puts into the addresses of its peers.
struct Origin {
  ibv_gid_entry gid{};
  std::uint16_t lid = 0;
  bool always_global = false;  // as on RoCE, and on some virtual InfiniBand ports
  std::uint8_t service_level = 0;
  std::uint8_t traffic_class = 0;

  [[nodiscard]] Location location() const { return {std::bit_cast<decltype(Location::gid)>(gid.gid), lid}; }

  [[nodiscard]] ibv_ah_attr way_to(const Location& peer) const {
    const auto to = std::bit_cast<ibv_gid>(peer.gid);
    return {.grh = {.dgid = to,
                    .sgid_index = static_cast<std::uint8_t>(gid.gid_index),
                    .hop_limit = 64,
                    .traffic_class = traffic_class},
            .dlid = peer.lid,
            .sl = service_level,
            .is_global = always_global || to.global.subnet_prefix != gid.gid.global.subnet_prefix,
            .port_num = static_cast<std::uint8_t>(gid.port_num)};
  }
};

// Of a RoCE v2 datagram, from the 40 bytes before it. An IPv4 header fills only the second half of those.
inline std::uint8_t traffic_class_in(const std::byte* header, bool ipv4) {
  if (ipv4) return load<std::uint8_t>(header + sizeof(ibv_grh) / 2 + 1);
  return static_cast<std::uint8_t>(be32toh(load<std::uint32_t>(header)) >> 20U);
}

}  // namespace sluice::hw::verbs
