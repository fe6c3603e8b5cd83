// Which of a port's GIDs to send from.
#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <optional>
#include <span>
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

}  // namespace sluice::hw::verbs
