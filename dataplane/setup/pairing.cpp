#include "dataplane/setup/pairing.hpp"

#include <algorithm>

namespace sluice::dataplane {
namespace {

using chunk::RailOffer;

bool is_loopback(Ipv4 ip) { return Subnet{Ipv4{0x7f000000}, 8}.contains(ip); }

bool could_talk(const RailOffer& one, const RailOffer& other) {
  return one.frame_size >= hw::min_frame_size && other.frame_size >= hw::min_frame_size &&
         one.network == other.network && is_loopback(one.ip) == is_loopback(other.ip);
}

bool are_neighbours(const RailOffer& one, const RailOffer& other) {
  const auto prefix = std::min<std::uint8_t>(std::max(one.prefix, other.prefix), 32);
  return could_talk(one, other) && Subnet{one.ip, prefix}.contains(other.ip);
}

void match(const RailOffers& first, const RailOffers& second,
           bool (*suits)(const RailOffer&, const RailOffer&), Partners& partners) {
  for (std::size_t one = 0; one < max_paths; ++one) {
    for (std::size_t other = 0; other < max_paths && !partners[one]; ++other) {
      if (suits(first[one], second[other]) && std::ranges::count(partners, other) == 0) partners[one] = other;
    }
  }
}

}  // namespace

RailOffer offer_of(const hw::RailInfo& rail) {
  const bool speaks_udp = rail.driver == "udp" || rail.driver == "dpdk";
  const auto network = static_cast<std::uint8_t>(speaks_udp ? 0 : token_digest(rail.driver) | 1U);
  return {
      rail.address.ip,   rail.address.port, rail.prefix, network, static_cast<std::uint16_t>(rail.frame_size),
      rail.receive_bytes};
}

Partners partner_rails(const RailOffers& first, const RailOffers& second) {
  Partners partners;
  match(first, second, are_neighbours, partners);
  // What is left may be joined by routers. A path carries nothing until a probe has shown that it works.
  match(first, second, could_talk, partners);
  return partners;
}

std::optional<NetAddress> twin_address(const RailOffer& ours, const RailOffer& other, NetAddress peer) {
  const Ipv4 here = ours.ip;
  const Ipv4 there = other.ip;
  const std::uint32_t subnets_differ = raw(here) ^ raw(there);
  const Subnet subnet{there, other.prefix};
  const NetAddress twin{Ipv4{raw(peer.ip) ^ subnets_differ}, peer.port};
  const std::uint64_t host_bits = (std::uint64_t{1} << (32 - std::max(ours.prefix, other.prefix))) - 1;
  const bool numbered_alike =
      subnets_differ != 0 && (subnets_differ & host_bits) == 0 && ours.port == other.port;
  if (!numbered_alike || !Subnet{here, ours.prefix}.contains(peer.ip) || !subnet.contains(twin.ip)) return {};
  return twin;
}

PathPlans pair_rails(const RailOffers& ours, const RailOffers& theirs, bool we_are_first,
                     const PathPlan& handshake, std::size_t their_handshake_rail) {
  const RailOffers& first = we_are_first ? ours : theirs;
  const RailOffers& second = we_are_first ? theirs : ours;
  const Partners partners = partner_rails(first, second);

  PathPlans plans;
  for (std::size_t one = 0; one < max_paths; ++one) {
    if (!partners[one]) continue;
    const std::size_t here = we_are_first ? one : *partners[one];
    const std::size_t there = we_are_first ? *partners[one] : one;
    if (here == handshake.rail && there == their_handshake_rail) plans.proven = plans.count;
    plans.paths[plans.count++] = {.remote = {theirs[there].ip, theirs[there].port},
                                  .rail = static_cast<RailIndex>(here),
                                  .frame_size = common_frame_size(ours[here], theirs[there]),
                                  .remote_receive_bytes = theirs[there].receive_bytes};
  }
  // If it took none of the pairs, it stands in for the first, at both ends.
  plans.paths[plans.proven] = handshake;
  plans.count = std::max<std::uint8_t>(plans.count, 1);
  return plans;
}

}  // namespace sluice::dataplane
