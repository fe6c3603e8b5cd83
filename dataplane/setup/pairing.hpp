// Which of our rails talks to which of a peer's. Both ends work it out from the same two lists, and so number
// the paths alike.
#pragma once

#include <array>
#include <optional>

#include "dataplane/wire/control.hpp"
#include "hw/driver.hpp"

namespace sluice::dataplane {

using RailOffers = std::array<chunk::RailOffer, max_paths>;
using Partners = std::array<std::optional<std::size_t>, max_paths>;  // by the first end's rail

chunk::RailOffer offer_of(const hw::RailInfo& rail);

inline std::uint16_t common_frame_size(const chunk::RailOffer& one, const chunk::RailOffer& other) {
  return one.frame_size < other.frame_size ? one.frame_size : other.frame_size;
}

Partners partner_rails(const RailOffers& first, const RailOffers& second);

// An address has room for one rail only. Where a host has the same number and port in the subnets of two
// rails, as we do in `ours` and `other`, this is where a peer on the first has the second. It is a guess, but
// a Hello names its incarnation, so a wrong one does no harm.
std::optional<NetAddress> twin_address(const chunk::RailOffer& ours, const chunk::RailOffer& other,
                                       NetAddress peer);

// `we_are_first` must be true at exactly one end. The handshake's own way is always among the paths.
PathPlans pair_rails(const RailOffers& ours, const RailOffers& theirs, bool we_are_first,
                     const PathPlan& handshake, std::size_t their_handshake_rail);

}  // namespace sluice::dataplane
