#include "hw/ofi/offers.hpp"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <set>

#include "core/environment.hpp"
#include "core/error.hpp"
#include "hw/socket.hpp"

namespace sluice::hw::ofi {
namespace {

// It would open an endpoint, which would open this rail.
constexpr std::string_view own_provider = "sluice";

constexpr std::uint32_t api_version = FI_VERSION(1, 9);

Offer hints_for(const std::string& provider, fi_ep_type type) {
  Offer hints(fi_allocinfo());
  if (!hints) fail_system("ask libfabric", ENOMEM);
  hints->caps = FI_MSG | FI_SEND | FI_RECV;
  hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_MSG_PREFIX;
  hints->ep_attr->type = type;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  hints->domain_attr->mr_mode =
      FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_VIRT_ADDR | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
  if (!provider.empty()) hints->fabric_attr->prov_name = strdup(provider.c_str());
  return hints;
}

// Sluice needs no reliability, so a layer that adds it is only a cost. Where the device itself is reliable,
// as on EFA, that is also its quicker mode; but usnic's was an afterthought, in software.
int merit_of_kind(const fi_info& offer) {
  if (offer.ep_attr->type == FI_EP_DGRAM) return 1;
  const std::string_view name = offer.fabric_attr->prov_name;
  return name.find(';') != std::string_view::npos || name == "usnic" ? 0 : 2;
}

// The verbs provider names a device's datagram domain DEVICE-dgram, and efa has DEVICE-rdm and DEVICE-dgrm.
bool names_domain(std::string_view wanted, std::string_view domain) {
  return wanted.empty() || domain == wanted || (domain.starts_with(wanted) && domain[wanted.size()] == '-');
}

template <class Name>
std::string names_in(const std::vector<Offer>& offers, Name name_of_offer) {
  std::set<std::string> names;
  for (const Offer& offer : offers) names.insert(name_of_offer(*offer));
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace

std::optional<Ipv4> ip_of(const fi_info& offer) {
  const bool socket_address = offer.addr_format == FI_SOCKADDR_IN || offer.addr_format == FI_SOCKADDR;
  if (!socket_address || offer.src_addrlen != sizeof(sockaddr_in)) return std::nullopt;
  return from_sockaddr(*static_cast<const sockaddr_in*>(offer.src_addr)).ip;
}

std::string core_provider(const fi_info& offer) {
  const std::string name = absl::AsciiStrToLower(offer.fabric_attr->prov_name);
  return name.substr(0, name.find(';'));
}

bool is_software(const fi_info& offer) {
  constexpr std::array<std::string_view, 6> names{"tcp", "udp", "net", "sockets", "shm", "sm2"};
  return std::ranges::find(names, core_provider(offer)) != names.end();
}

bool is_reliable_device(const fi_info& offer) { return merit_of_kind(offer) == 2 && !is_software(offer); }

std::vector<Offer> list_offers(const Wish& wish) {
  std::vector<Offer> offers;
  for (const fi_ep_type type : {FI_EP_RDM, FI_EP_DGRAM}) {
    if (wish.type != FI_EP_UNSPEC && wish.type != type) continue;
    fi_info* first = nullptr;
    if (fi_getinfo(api_version, nullptr, nullptr, 0, hints_for(wish.provider, type).get(), &first) != 0)
      continue;
    while (first != nullptr) {
      Offer offer(first);
      first = std::exchange(offer->next, nullptr);
      if (core_provider(*offer) == own_provider || !names_domain(wish.domain, offer->domain_attr->name))
        continue;
      offers.push_back(std::move(offer));
    }
  }
  const auto merit = [&](const Offer& offer) {
    const auto ip = ip_of(*offer);
    return std::tuple(merit_of_kind(*offer), ip && ip == wish.ip, ip.has_value());
  };
  std::stable_sort(offers.begin(), offers.end(),
                   [&](const auto& a, const auto& b) { return merit(a) > merit(b); });
  return offers;
}

Offer best_offer(const Wish& wish) {
  if (absl::AsciiStrToLower(wish.provider).starts_with(own_provider)) {
    fail(Errc::invalid_argument, "Sluice cannot run over its own provider; name the network's, like ofi:tcp");
  }
  std::vector<Offer> offers = list_offers(wish);
  if (!offers.empty()) return std::move(offers.front());

  if (offers = list_offers({.provider = wish.provider, .domain = wish.domain}); !offers.empty()) {
    fail(Errc::invalid_argument, "provider {} has no endpoint of that type; leave out type=", wish.provider);
  }
  if (offers = list_offers({.provider = wish.provider}); !offers.empty()) {
    fail(Errc::invalid_argument, "provider {} has no device named '{}' that is up; use one of {}",
         wish.provider, wish.domain,
         names_in(offers, [](const fi_info& offer) { return offer.domain_attr->name; }));
  }
  if (const auto filter = environment("FI_PROVIDER")) {
    fail(Errc::invalid_argument,
         "libfabric finds no device for provider '{}' while FI_PROVIDER is '{}'; add it to that list, or "
         "unset it",
         wish.provider, *filter);
  }
  fail(Errc::invalid_argument,
       "libfabric finds no device for provider '{0}' that is up and that this user may open; "
       "`FI_LOG_LEVEL=info fi_info -p '{0}'` says why, or use one of {1}",
       wish.provider, names_in(list_offers({}), core_provider));
}

}  // namespace sluice::hw::ofi
