#include "hw/ofi/endpoint_link.hpp"

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include "core/error.hpp"
#include "hw/fabric/rail.hpp"
#include "hw/ofi/address_book.hpp"

namespace sluice::hw::ofi {
namespace {

using fabric::Outcome;
using fabric::Slot;

constexpr std::size_t most_sends = 256;
constexpr std::size_t receive_space = 2 << 20;
constexpr std::size_t most_receives = 512;
constexpr std::size_t burst = 64;

// The udp provider reads from a socket of the kernel's default size, whatever is posted.
constexpr std::uint32_t udp_receive_depth = 64;

// The two directions differ: the verbs provider would put a sender's prefix on the wire.
std::uint32_t prefix_for(const fi_info& offer, std::uint64_t mode) {
  return (mode & FI_MSG_PREFIX) == 0 ? 0 : static_cast<std::uint32_t>(offer.ep_attr->msg_prefix_size);
}

fabric::PoolShape shape_of(const RailSpec& spec, const fi_info& offer) {
  const std::uint32_t send_prefix = prefix_for(offer, offer.tx_attr->mode);
  std::size_t most = offer.ep_attr->max_msg_size;
  // For datagrams the verbs provider gives the limit of connections, and efa with a prefix is held to one
  // packet.
  const bool one_packet = offer.ep_attr->type == FI_EP_DGRAM || send_prefix != 0;
  if (one_packet && offer.nic != nullptr && offer.nic->link_attr != nullptr &&
      offer.nic->link_attr->mtu != 0) {
    most = std::min(most, offer.nic->link_attr->mtu);
  }
  // The manual says that the prefix does not count, but usnic counts it.
  const std::uint32_t message_bytes =
      fabric::message_bytes_for(spec, most - std::min<std::size_t>(most, send_prefix));
  return {.message_bytes = message_bytes,
          .prefix_bytes = std::max(send_prefix, prefix_for(offer, offer.rx_attr->mode)),
          .receive_slots = static_cast<std::uint32_t>(
              std::min({most_receives, receive_space / message_bytes, offer.rx_attr->size}))};
}

class EndpointLink final : public fabric::Link {
 public:
  EndpointLink(const RailSpec& spec, Offer offer)
      : Link({}, shape_of(spec, *offer)),
        offer_(std::move(offer)),
        send_prefix_(prefix_for(*offer_, offer_->tx_attr->mode)),
        receive_prefix_(prefix_for(*offer_, offer_->rx_attr->mode)),
        contexts_(fabric::send_slots + pool_.shape().receive_slots) {
    const std::uint32_t receives = pool_.shape().receive_slots;
    info_.kind =
        fmt::format("ofi/{}/{}/{}", core_provider(*offer_), offer_->ep_attr->protocol, offer_->addr_format);
    info_.send_depth = static_cast<std::uint32_t>(std::min(most_sends, offer_->tx_attr->size));
    info_.receive_depth = core_provider(*offer_) == "udp" ? udp_receive_depth : std::max(receives / 2, 1U);
    info_.remotes_pair_up = is_reliable_device(*offer_);  // efa numbers the messages of each address
    open_endpoint();
    // cxi does not insist, but would otherwise look up each buffer as it is posted.
    if ((offer_->domain_attr->mr_mode & (FI_MR_LOCAL | FI_MR_ENDPOINT)) != 0) register_pool();
    for (Slot slot = receives; slot != 0; --slot) spent_.push_back(slot - 1);
    check(post_receives(), "post receives");

    std::size_t size = 2 * fabric::max_name_bytes;
    info_.name.resize(size);
    check(fi_getname(&endpoint_->fid, info_.name.data(), &size), "learn its address");
    info_.name.resize(size);
    if (fi_control(&completions_->fid, FI_GETWAIT, &descriptor_) != 0) descriptor_ = -1;
  }

  std::unique_ptr<fabric::Remote> connect(Bytes name) override {
    if (name.size() != info_.name.size() && offer_->addr_format != FI_ADDR_STR) return nullptr;
    return book_.find_or_insert(name);
  }

  Outcome send(fabric::Remote& remote, Slot slot, std::uint32_t size) override {
    // usnic and efa leave it to the caller not to overrun their queues.
    if (in_flight_ == offer_->tx_attr->size) return Outcome::busy;
    const ssize_t result =
        fi_send(endpoint_.get(), pool_.outgoing(slot) - send_prefix_, send_prefix_ + size, pool_descriptor_,
                static_cast<AddressBook::Destination&>(remote).address(), &contexts_[slot]);
    if (result != 0) return result == -FI_EAGAIN ? Outcome::busy : Outcome::failed;
    ++in_flight_;
    return Outcome::posted;
  }

  void poll(fabric::Harvest& harvest) override {
    if (!spent_.empty()) post_receives();
    // The udp provider reads one datagram for each call. Looking for a second would delay a lone first.
    const bool greedy = flowing_;
    while (read_some(harvest) && greedy && harvest.arrived.size() < burst) {
    }
    flowing_ = !harvest.arrived.empty();
  }

  fabric::Wait arm() override {
    if (descriptor_ < 0) return {};
    fid* queue = &completions_->fid;
    const int result = fi_trywait(fabric_.get(), &queue, 1);
    if (result != 0 && result != -FI_EAGAIN) return {};
    return {.descriptor = descriptor_, .ready = result != 0 || !spent_.empty()};
  }

  bool has_link() override {
    book_.read_events();
    return true;
  }

  void stop() override {
    bound_region_.reset();
    endpoint_.reset();
  }

 private:
  void check(ssize_t result, std::string_view action) const {
    if (result == 0) return;
    const int error = static_cast<int>(-result);
    const bool forbidden = error == FI_EACCES || error == FI_EPERM;
    const bool full = error == FI_EBUSY || error == FI_ENOSPC || error == FI_ENOMEM || error == FI_EMFILE;
    fail(Errc::system_failure, "{} on {} cannot {}: {}; {}", offer_->fabric_attr->prov_name,
         offer_->domain_attr->name, action, fi_strerror(error),
         forbidden ? "give this user access to the device"
         : full    ? "stop what else holds its queues, or raise `ulimit -l` and `ulimit -n`"
                   : "FI_LOG_LEVEL=warn gives the provider's reason");
  }

  template <class Object, class Open>
  void open(Handle<Object>& handle, std::string_view action, Open open_object) {
    Object* object = nullptr;
    check(open_object(&object), action);
    handle.reset(object);
  }

  void open_endpoint() {
    open(fabric_, "open its fabric",
         [&](auto made) { return fi_fabric(offer_->fabric_attr, made, nullptr); });
    open(domain_, "open its domain",
         [&](auto made) { return fi_domain(fabric_.get(), offer_.get(), made, nullptr); });
    check(book_.open(fabric_.get(), domain_.get(), *offer_), "open an address vector");
    open(completions_, "open a completion queue", [&](auto made) {
      fi_cq_attr shape{.size = contexts_.size(), .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
      if (fi_cq_open(domain_.get(), &shape, made, nullptr) == 0) return 0;
      shape.wait_obj = FI_WAIT_NONE;  // gni and efa have no descriptor
      return fi_cq_open(domain_.get(), &shape, made, nullptr);
    });
    open(endpoint_, "open an endpoint",
         [&](auto made) { return fi_endpoint(domain_.get(), offer_.get(), made, nullptr); });
    check(fi_ep_bind(endpoint_.get(), &book_.vector()->fid, 0), "bind its address vector");
    // Providers that report nothing there may refuse it.
    if (info_.remotes_pair_up && book_.events() != nullptr)
      fi_ep_bind(endpoint_.get(), &book_.events()->fid, 0);
    check(fi_ep_bind(endpoint_.get(), &completions_->fid, FI_TRANSMIT | FI_RECV),
          "bind its completion queue");
    check(fi_enable(endpoint_.get()), "enable its endpoint");
  }

  void register_pool() {
    fid_mr* region = nullptr;
    const MutableBytes bytes = pool_.bytes();
    if (const int result = fi_mr_reg(domain_.get(), bytes.data(), bytes.size(), FI_SEND | FI_RECV, 0, 1, 0,
                                     &region, nullptr)) {
      fabric::fail_to_pin(offer_->domain_attr->name, pool_, fi_strerror(-result));
    }
    const bool bound = (offer_->domain_attr->mr_mode & FI_MR_ENDPOINT) != 0;
    (bound ? bound_region_ : region_).reset(region);
    if (bound) {
      check(fi_mr_bind(region, &endpoint_->fid, 0), "bind its memory");
      check(fi_mr_enable(region), "enable its memory");
    }
    pool_descriptor_ = fi_mr_desc(region);
  }

  // Those that the provider refuses are left for the next time.
  ssize_t post_receives() {
    for (; !spent_.empty(); spent_.pop_back()) {
      const Slot slot = spent_.back();
      const ssize_t result = fi_recv(endpoint_.get(), pool_.incoming(slot) - receive_prefix_,
                                     receive_prefix_ + pool_.shape().message_bytes, pool_descriptor_,
                                     FI_ADDR_UNSPEC, &contexts_[fabric::send_slots + slot]);
      if (result != 0) return result == -FI_EAGAIN ? 0 : result;
    }
    return 0;
  }

  bool read_some(fabric::Harvest& harvest) {
    std::array<fi_cq_msg_entry, burst> entries;
    const ssize_t count = fi_cq_read(completions_.get(), entries.data(), entries.size());
    for (ssize_t at = 0; at < count; ++at) finish(entries[at].op_context, entries[at].len, harvest);
    if (count == -FI_EAVAIL) [[unlikely]] {
      fi_cq_err_entry error{};
      // An error of the endpoint as a whole has no context.
      if (fi_cq_readerr(completions_.get(), &error, 0) == 1 && error.op_context != nullptr) {
        finish(error.op_context, std::nullopt, harvest);
      }
    }
    return count > 0;
  }

  // An operation that failed has no length.
  void finish(void* context, std::optional<std::size_t> length, fabric::Harvest& harvest) {
    const auto index = static_cast<Slot>(static_cast<fi_context2*>(context) - contexts_.data());
    if (index < fabric::send_slots) {
      --in_flight_;
      harvest.finished.push_back(index);
      harvest.failed_sends += length ? 0 : 1;
      return;
    }
    const Slot slot = index - fabric::send_slots;
    spent_.push_back(slot);
    if (!length) {
      ++harvest.dropped_arrivals;
      return;
    }
    // Whether the length counts the prefix is left open, and the envelope has the true one.
    harvest.arrived.push_back(
        {{pool_.incoming(slot), std::min<std::size_t>(*length, pool_.shape().message_bytes)}});
  }

  Offer offer_;
  std::uint32_t send_prefix_;
  std::uint32_t receive_prefix_;
  std::vector<fi_context2> contexts_;  // the provider's, while their slots are posted; sends come first
  Handle<fid_fabric> fabric_;
  Handle<fid_domain> domain_;
  AddressBook book_;
  Handle<fid_cq> completions_;
  Handle<fid_mr> region_;
  Handle<fid_ep> endpoint_;
  Handle<fid_mr> bound_region_;  // instead of region_: this one must be closed before its endpoint
  void* pool_descriptor_ = nullptr;
  int descriptor_ = -1;
  std::size_t in_flight_ = 0;
  bool flowing_ = false;
  std::vector<Slot> spent_;  // received into, and not yet posted again
};

}  // namespace

std::unique_ptr<fabric::Link> open_link(const RailSpec& spec, Offer offer) {
  return std::make_unique<EndpointLink>(spec, std::move(offer));
}

}  // namespace sluice::hw::ofi
