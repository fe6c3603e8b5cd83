#include "provider/info.hpp"

#include <strings.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <sstream>
#include <string>

#include "provider/provider.hpp"
#include "sluice/endpoint.hpp"

namespace sluice::provider {
namespace {

// Set by a utility provider, such as ofi_rxm, that looks for something to layer on. No header has it.
constexpr std::uint64_t layering_flag = std::uint64_t{1} << 59;

constexpr std::uint64_t kinds = message_caps | access_caps;
constexpr std::uint64_t reach = FI_LOCAL_COMM | FI_REMOTE_COMM;
constexpr std::uint64_t send_only_caps = FI_SEND | origin_caps | FI_FENCE;
constexpr std::uint64_t receive_options = FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE | FI_RMA_EVENT;
constexpr std::uint64_t receive_only_caps = FI_RECV | target_caps | receive_options;
constexpr std::uint64_t all_caps = kinds | reach | FI_HMEM | send_only_caps | receive_only_caps;

constexpr std::uint64_t orders = FI_ORDER_SAS | atomic_orders;

constexpr std::size_t default_queue_size = std::size_t{1} << 16;
constexpr std::size_t object_limit = std::size_t{1} << 16;
constexpr std::uint64_t unstructured_tag = 0xAAAA'AAAA'AAAA'AAAA;  // 64 fields of one bit each

// A hint that cannot be met. what() is the reason.
class Refusal : public std::runtime_error {
  using runtime_error::runtime_error;
};

void require(bool holds, const char* reason) {
  if (!holds) throw Refusal(reason);
}

void require_within(const char* what, std::uint64_t wanted, std::uint64_t offered, fi_type type) {
  const std::uint64_t missing = wanted & ~offered;
  if (missing == 0) return;
  std::string names(256, '\0');
  fi_tostr_r(names.data(), names.size(), &missing, type);
  names.resize(std::strlen(names.data()));
  throw Refusal(std::string(what) + " asks for " + (names.empty() ? "unknown bits" : names));
}

void require_at_most(const char* what, std::size_t wanted, std::size_t offered) {
  if (wanted <= offered) return;
  throw Refusal(std::string(what) + " is " + std::to_string(wanted) + ", and the limit is " +
                std::to_string(offered));
}

template <class T>
T chosen(T hint, T otherwise) {
  return hint != T{} ? hint : otherwise;
}

// A list that starts with ^ excludes, and an excluded name in a hint has a ^ of its own.
bool names_us(const char* list, char separator) {
  if (list == nullptr || *list == '^') return false;
  std::istringstream names(list);
  for (std::string name; std::getline(names, name, separator);) {
    if (strcasecmp(name.c_str(), provider_name) == 0) return true;
  }
  return false;
}

// fi_freeinfo frees these.
void* duplicate(const void* bytes, std::size_t size) {
  void* copy = std::malloc(size);  // NOLINT(*-no-malloc)
  if (copy == nullptr) throw std::bad_alloc();
  return std::memcpy(copy, bytes, size);
}

char* offer_name(const char* hint) {
  require(hint == nullptr || strcasecmp(hint, provider_name) == 0,
          "the only fabric and domain is \"sluice\"");
  return static_cast<char*>(duplicate(provider_name, std::strlen(provider_name) + 1));
}

// FI_SOURCE and FI_FENCE cost a look-up for each operation, so they are there only for those who name them.
// So is FI_HMEM, which needs a mode.
std::uint64_t offer_caps(std::uint64_t wanted, fi_progress progress) {
  require_within("caps", wanted, all_caps, FI_TYPE_CAPS);
  const bool automatic = progress == FI_PROGRESS_AUTO;
  require(!automatic || (wanted & FI_MULTI_RECV) == 0, "FI_MULTI_RECV needs FI_PROGRESS_MANUAL");
  if (wanted == 0) return all_caps & ~(FI_SOURCE | FI_FENCE | FI_HMEM) & ~(automatic ? FI_MULTI_RECV : 0);
  return with_implied(wanted) | reach;
}

fi_tx_attr offer_tx(const fi_tx_attr& hint, std::uint64_t caps) {
  require_within("tx_attr->caps", hint.caps, all_caps, FI_TYPE_CAPS);
  require_within("tx_attr->op_flags", hint.op_flags, send_op_flags, FI_TYPE_OP_FLAGS);
  require_within("tx_attr->msg_order", hint.msg_order, orders, FI_TYPE_MSG_ORDER);
  require(hint.comp_order == FI_ORDER_NONE, "sends complete in any order");
  require_at_most("tx_attr->inject_size", hint.inject_size, Endpoint::try_send_limit);
  require_at_most("tx_attr->size", hint.size, queue_limit);
  require_at_most("tx_attr->iov_limit", hint.iov_limit, iov_limit);
  require_at_most("tx_attr->rma_iov_limit", hint.rma_iov_limit, region_iov_limit);
  return {.caps = caps & (kinds | FI_HMEM | send_only_caps),
          .op_flags = hint.op_flags,
          .msg_order = FI_ORDER_SAS | hint.msg_order,
          .inject_size = Endpoint::try_send_limit,
          .size = std::max(hint.size, default_queue_size),
          .iov_limit = iov_limit,
          .rma_iov_limit = region_iov_limit};
}

fi_rx_attr offer_rx(const fi_rx_attr& hint, std::uint64_t caps) {
  require_within("rx_attr->caps", hint.caps, all_caps, FI_TYPE_CAPS);
  require_within("rx_attr->op_flags", hint.op_flags, receive_op_flags, FI_TYPE_OP_FLAGS);
  require_within("rx_attr->msg_order", hint.msg_order, orders, FI_TYPE_MSG_ORDER);
  require(hint.comp_order == FI_ORDER_NONE, "receives complete in any order");
  require_at_most("rx_attr->size", hint.size, queue_limit);
  require_at_most("rx_attr->iov_limit", hint.iov_limit, iov_limit);
  return {.caps = caps & (kinds | FI_HMEM | receive_only_caps),
          .op_flags = hint.op_flags,
          .msg_order = FI_ORDER_SAS | hint.msg_order,
          .size = std::max(hint.size, default_queue_size),
          .iov_limit = iov_limit};
}

fi_ep_attr offer_endpoint(const fi_ep_attr& hint) {
  constexpr std::uint32_t protocol = FI_PROV_SPECIFIC | default_port;
  require(chosen(hint.type, FI_EP_RDM) == FI_EP_RDM, "the only endpoint type is FI_EP_RDM");
  require(chosen(hint.protocol, protocol) == protocol, "the protocol is Sluice's own");
  require(hint.tx_ctx_cnt <= 1 && hint.rx_ctx_cnt <= 1, "there are no scalable or shared contexts");
  require(hint.auth_key_size == 0, "there are no authorization keys");
  require_at_most("ep_attr->max_msg_size", hint.max_msg_size, SSIZE_MAX);
  return {.type = FI_EP_RDM,
          .protocol = protocol,
          .protocol_version = 1,
          .max_msg_size = SSIZE_MAX,
          .max_order_raw_size = SSIZE_MAX,
          .max_order_war_size = SSIZE_MAX,
          .max_order_waw_size = SSIZE_MAX,
          .mem_tag_format = chosen(hint.mem_tag_format, unstructured_tag),
          .tx_ctx_cnt = 1,
          .rx_ctx_cnt = 1};
}

// Member by member, because libfabric 2 has a longer structure than the one that this file knows.
void offer_domain(fi_domain_attr& offer, const fi_domain_attr& hint, std::uint64_t caps,
                  std::uint32_t version) {
  require_within("domain_attr->caps", hint.caps, reach, FI_TYPE_CAPS);
  require_at_most("domain_attr->cq_data_size", hint.cq_data_size, sizeof(std::uint64_t));
  require_at_most("domain_attr->mr_key_size", hint.mr_key_size, sizeof(std::uint64_t));
  require_at_most("domain_attr->mr_iov_limit", hint.mr_iov_limit, region_iov_limit);
  require(hint.max_ep_tx_ctx <= 1 && hint.max_ep_rx_ctx <= 1 && hint.max_ep_stx_ctx == 0 &&
              hint.max_ep_srx_ctx == 0,
          "there are no scalable or shared contexts");
  require(hint.auth_key_size == 0, "there are no authorization keys");
  require(hint.data_progress <= FI_PROGRESS_MANUAL, "unknown progress model");

  offer.domain = hint.domain;
  offer.name = offer_name(hint.name);
  offer.threading = chosen(hint.threading, FI_THREAD_SAFE);
  offer.control_progress = chosen(hint.control_progress, FI_PROGRESS_AUTO);
  // Sluice's assist thread moves posted transfers, but only our own calls fill multi-receive buffers.
  offer.data_progress =
      chosen(hint.data_progress, (caps & FI_MULTI_RECV) != 0 ? FI_PROGRESS_MANUAL : FI_PROGRESS_AUTO);
  offer.resource_mgmt = FI_RM_ENABLED;
  offer.av_type = hint.av_type;
  // Before 1.5 the mode was one of two values, which later callers may still name.
  const bool old_mode = hint.mr_mode == FI_MR_BASIC || hint.mr_mode == FI_MR_SCALABLE;
  offer.mr_mode = old_mode ? hint.mr_mode : (version < FI_VERSION(1, 5) ? FI_MR_SCALABLE : 0);
  if ((caps & FI_HMEM) != 0) {
    require((hint.mr_mode & FI_MR_HMEM) != 0, "FI_HMEM needs FI_MR_HMEM in domain_attr->mr_mode");
    offer.mr_mode = FI_MR_HMEM;
  }
  offer.mr_key_size = offer.cq_data_size = sizeof(std::uint64_t);
  offer.cq_cnt = offer.ep_cnt = offer.cntr_cnt = offer.mr_cnt = object_limit;
  offer.tx_ctx_cnt = offer.rx_ctx_cnt = object_limit;
  offer.max_ep_tx_ctx = offer.max_ep_rx_ctx = 1;
  offer.mr_iov_limit = region_iov_limit;
  offer.caps = reach;
}

// An endpoint's address is random and holds a secret, so it can be neither chosen nor worked out from a
// host and a port. A local service means nothing, and is ignored.
void offer_destination(fi_info& offer, const fi_info& hints, const char* node, std::uint64_t flags) {
  require(hints.addr_format == FI_FORMAT_UNSPEC, "addresses have Sluice's own format");
  const bool local = (flags & FI_SOURCE) != 0;
  require(hints.src_addr == nullptr && (node == nullptr || !local),
          "a source address cannot be chosen; SLUICE_RAILS selects the interface");
  if (node == nullptr && hints.dest_addr == nullptr) return;
  const Address address =
      node != nullptr
          ? Address::parse(node)
          : Address::from_bytes({static_cast<const std::byte*>(hints.dest_addr), hints.dest_addrlen});
  offer.dest_addr = duplicate(address.bytes().data(), Address::size);
  offer.dest_addrlen = Address::size;
}

template <class Attributes>
Attributes or_empty(const Attributes* hint) {
  return hint != nullptr ? *hint : Attributes{};
}

fi_info* make_offer(std::uint32_t version, const char* node, std::uint64_t flags, const fi_info& hints) {
  std::unique_ptr<fi_info, decltype(&fi_freeinfo)> offer(fi_allocinfo(), fi_freeinfo);
  if (!offer) throw std::bad_alloc();
  const fi_domain_attr domain = or_empty(hints.domain_attr);
  const fi_rx_attr rx = or_empty(hints.rx_attr);
  const fi_tx_attr tx = or_empty(hints.tx_attr);
  offer->caps =
      offer_caps(hints.caps, domain.data_progress) | (rx.caps & receive_only_caps) | (tx.caps & FI_FENCE);
  *offer->ep_attr = offer_endpoint(or_empty(hints.ep_attr));
  *offer->tx_attr = offer_tx(tx, offer->caps);
  *offer->rx_attr = offer_rx(rx, offer->caps);
  offer_domain(*offer->domain_attr, domain, offer->caps, version);
  offer->fabric_attr->name = offer_name(or_empty(hints.fabric_attr).name);
  // Open MPI 5 shares a domain between its components, and expects its fabric back with it.
  offer->fabric_attr->fabric = or_empty(hints.fabric_attr).fabric;
  offer_destination(*offer, hints, node, flags);
  return offer.release();
}

}  // namespace

int get_info(std::uint32_t version, const char* node, const char* /*service*/, std::uint64_t flags,
             const fi_info* hints, fi_info** result) {
  if ((flags & layering_flag) != 0) return -FI_ENODATA;
  try {
    const fi_info wanted = or_empty(hints);
    if (!names_us(or_empty(wanted.fabric_attr).prov_name, ';') &&
        !names_us(std::getenv("FI_PROVIDER"), ',')) {
      log(FI_LOG_INFO, "not offered, because it was not asked for by name; set FI_PROVIDER=sluice");
      return -FI_ENODATA;
    }
    *result = make_offer(version, node, flags, wanted);
    return 0;
  } catch (const std::exception& failure) {
    const int error = report(failure);
    return error == -FI_ENOMEM ? error : -FI_ENODATA;
  }
}

}  // namespace sluice::provider
