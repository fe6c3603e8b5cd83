// What libfabric's providers offer, and which offer a rail takes. For set-up.
#pragma once

#include <rdma/fabric.h>

#include <optional>
#include <string>
#include <vector>

#include "core/net_address.hpp"
#include "hw/fabric/owned.hpp"

namespace sluice::hw::ofi {

using Offer = fabric::Owned<fi_info, fi_freeinfo>;

struct Wish {
  std::string provider;  // empty for all
  std::string domain;    // empty for any
  fi_ep_type type = FI_EP_UNSPEC;
  std::optional<Ipv4> ip;  // prefers the offer that has it
};

// Best first, and never from Sluice's own provider.
std::vector<Offer> list_offers(const Wish& wish);

// Throws Error.
Offer best_offer(const Wish& wish);

std::optional<Ipv4> ip_of(const fi_info& offer);

// The provider that drives the device: "tcp" for "tcp;ofi_rxm".
std::string core_provider(const fi_info& offer);

// Whether it is an RDM endpoint of a device's own, as on efa, gni and cxi: no layer, and no kernel sockets.
bool is_reliable_device(const fi_info& offer);

// Whether its provider uses only the kernel's sockets or shared memory.
bool is_software(const fi_info& offer);

}  // namespace sluice::hw::ofi
