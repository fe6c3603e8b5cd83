#include "hw/ucx/message_link.hpp"

#include <absl/container/flat_hash_map.h>

#include "core/error.hpp"
#include "hw/fabric/rail.hpp"

namespace sluice::hw::ucx {
namespace {

using fabric::Outcome;

constexpr std::uint8_t frame_handler = 1;
constexpr std::uint32_t receive_slots = 256;

struct Destination;

// The transport, and whom it is to tell when an endpoint fails.
struct Endpoints {
  explicit Endpoints(const Resource& resource) : transport(resource, failed, this) {}

  static ucs_status_t failed(void* self, uct_ep_h endpoint, ucs_status_t cause);

  absl::flat_hash_map<uct_ep_h, Destination*> open;
  Transport transport;
};

struct Destination final : fabric::Remote {
  Destination(Endpoints& owner, uct_ep_h made) : endpoints(owner), endpoint(made) { owner.open[made] = this; }
  ~Destination() override {
    endpoints.open.erase(endpoint);
    uct_ep_destroy(endpoint);
  }

  Endpoints& endpoints;
  uct_ep_h endpoint;
};

ucs_status_t Endpoints::failed(void* self, uct_ep_h endpoint, ucs_status_t /*cause*/) {
  auto& open = static_cast<Endpoints*>(self)->open;
  if (const auto found = open.find(endpoint); found != open.end()) found->second->given_up = true;
  return UCS_OK;
}

// A name is the size of the device's address in one byte, that address, and then the interface's.
class MessageLink final : public fabric::Link {
 public:
  MessageLink(std::unique_ptr<Endpoints> endpoints, const Resource& resource, std::uint32_t message_bytes)
      : Link({.kind = "ucx/" + resource.transport,
              .send_depth = 1,
              .receive_depth = receive_slots / 2,
              .remotes_pair_up = resource.transport.starts_with("ud_")},
             {.message_bytes = message_bytes, .receive_slots = receive_slots}),
        endpoints_(std::move(endpoints)),
        transport_(endpoints_->transport) {
    const uct_iface_attr_t& about = transport_.attributes();
    uct_iface_h interface = transport_.interface();
    info_.name.resize(1 + about.device_addr_len + about.iface_addr_len);
    info_.name[0] = static_cast<std::byte>(about.device_addr_len);
    std::byte* const device = info_.name.data() + 1;
    transport_.check(uct_iface_get_device_address(interface, reinterpret_cast<uct_device_addr_t*>(device)),
                     "learn its device's address");
    transport_.check(
        uct_iface_get_address(interface, reinterpret_cast<uct_iface_addr_t*>(device + about.device_addr_len)),
        "learn its address");
    transport_.check(uct_iface_set_am_handler(interface, frame_handler, arrived, this, 0), "take messages");
    uct_iface_progress_enable(interface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);

    if ((about.cap.flags & UCT_IFACE_FLAG_AM_SHORT) != 0) short_bytes_ = about.cap.am.max_short;
    constexpr std::uint64_t wakes = UCT_IFACE_FLAG_EVENT_RECV | UCT_IFACE_FLAG_EVENT_FD;
    if ((about.cap.event_flags & wakes) != wakes ||
        uct_iface_event_fd_get(interface, &descriptor_) != UCS_OK) {
      descriptor_ = -1;
    }
  }

  std::unique_ptr<fabric::Remote> connect(Bytes name) override {
    std::uint8_t device_size = 0;
    if (!take(name, device_size) || name.size() != device_size + transport_.attributes().iface_addr_len)
      return nullptr;
    // UCT is not told the sizes, and reads as much as the bytes themselves claim.
    alignas(std::uint64_t) std::array<std::byte, 2 * fabric::max_name_bytes> device{};
    alignas(std::uint64_t) std::array<std::byte, 2 * fabric::max_name_bytes> interface {};
    copy_bytes(device.data(), name.data(), device_size);
    copy_bytes(interface.data(), name.data() + device_size, name.size() - device_size);
    const uct_ep_params_t wish{
        .field_mask = UCT_EP_PARAM_FIELD_IFACE | UCT_EP_PARAM_FIELD_DEV_ADDR | UCT_EP_PARAM_FIELD_IFACE_ADDR,
        .iface = transport_.interface(),
        .dev_addr = reinterpret_cast<const uct_device_addr_t*>(device.data()),
        .iface_addr = reinterpret_cast<const uct_iface_addr_t*>(interface.data())};
    uct_ep_h endpoint = nullptr;
    if (uct_iface_is_reachable(wish.iface, wish.dev_addr, wish.iface_addr) == 0) return nullptr;
    if (uct_ep_create(&wish, &endpoint) != UCS_OK) return nullptr;
    return std::make_unique<Destination>(*endpoints_, endpoint);
  }

  Outcome send(fabric::Remote& remote, fabric::Slot slot, std::uint32_t size) override {
    uct_ep_h endpoint = static_cast<Destination&>(remote).endpoint;
    Bytes message(pool_.outgoing(slot), size);
    ssize_t result = 0;
    if (size <= short_bytes_) {
      const Bytes rest = message.subspan(sizeof(std::uint64_t));
      result = uct_ep_am_short(endpoint, frame_handler, load<std::uint64_t>(message.data()), rest.data(),
                               static_cast<unsigned>(rest.size()));
    } else {
      result = uct_ep_am_bcopy(endpoint, frame_handler, pack, &message, 0);
    }
    if (result >= 0) return Outcome::copied;
    if (result == UCS_ERR_NO_RESOURCE) return Outcome::busy;
    remote.given_up = true;
    return Outcome::failed;
  }

  void poll(fabric::Harvest& harvest) override {
    harvest_ = &harvest;
    room_ = pool_.incoming_space();
    transport_.progress();
    harvest_ = nullptr;
  }

  fabric::Wait arm() override {
    if (descriptor_ < 0) return {};
    const ucs_status_t status = uct_iface_event_arm(transport_.interface(), UCT_EVENT_RECV);
    if (status != UCS_OK && status != UCS_ERR_BUSY) return {};
    return {.descriptor = descriptor_, .ready = status == UCS_ERR_BUSY};
  }

 private:
  static std::size_t pack(void* to, void* message) {
    const Bytes bytes = *static_cast<const Bytes*>(message);
    std::memcpy(to, bytes.data(), bytes.size());
    return bytes.size();
  }

  // The bytes are good only during the call. A transport that is closing may call outside any poll.
  static ucs_status_t arrived(void* link, void* data, std::size_t size, unsigned /*flags*/) {
    auto& self = *static_cast<MessageLink*>(link);
    if (self.harvest_ == nullptr) return UCS_OK;
    const std::size_t space = fabric::Pool::whole_lines(size);
    if (size > self.pool_.shape().message_bytes || space > self.room_.size() ||
        self.harvest_->arrived.size() == fabric::most_arrivals) {
      ++self.harvest_->dropped_arrivals;
      return UCS_OK;
    }
    std::memcpy(self.room_.data(), data, size);
    self.harvest_->arrived.push_back({self.room_.first(size)});
    self.room_ = self.room_.subspan(space);
    return UCS_OK;
  }

  fabric::Harvest* harvest_ = nullptr;  // during a poll
  MutableBytes room_;
  std::size_t short_bytes_ = 0;
  int descriptor_ = -1;
  std::unique_ptr<Endpoints> endpoints_;
  Transport& transport_;
};

}  // namespace

std::unique_ptr<fabric::Link> open_link(const RailSpec& spec, const Resource& resource) {
  auto endpoints = std::make_unique<Endpoints>(resource);
  const uct_iface_attr_t& about = endpoints->transport.attributes();
  constexpr std::uint64_t needed =
      UCT_IFACE_FLAG_AM_BCOPY | UCT_IFACE_FLAG_CONNECT_TO_IFACE | UCT_IFACE_FLAG_CB_SYNC;
  if ((about.cap.flags & needed) != needed || resource.transport == "self") {
    fail(Errc::invalid_argument,
         "{} cannot send to another process by its address alone; use ud_verbs, ud_mlx5, dc_mlx5, tcp or "
         "posix",
         resource.transport);
  }
  const std::uint32_t message_bytes = fabric::message_bytes_for(spec, about.cap.am.max_bcopy);
  return std::make_unique<MessageLink>(std::move(endpoints), resource, message_bytes);
}

}  // namespace sluice::hw::ucx
