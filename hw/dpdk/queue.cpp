#include "hw/dpdk/queue.hpp"

#include <rte_ethdev.h>

#include "core/error.hpp"

namespace sluice::hw::dpdk {
namespace {

constexpr std::size_t both_macs = offsetof(EthernetHeader, type);

// It follows the two addresses.
struct VlanTag {
  static constexpr std::uint16_t id_bits = 0x0fff;

  Big16 type = ethertype_vlan;
  Big16 priority_and_id;
};

std::byte* start_of(const rte_mbuf* packet) { return rte_pktmbuf_mtod(packet, std::byte*); }
Bytes bytes_of(const rte_mbuf* packet) { return {start_of(packet), packet->data_len}; }

bool is_tagged(const rte_mbuf* packet) {
  return (packet->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED) != 0 ||
         (load<Big16>(start_of(packet) + both_macs) == ethertype_vlan &&
          packet->data_len >= sizeof(EthernetHeader) + sizeof(VlanTag));
}

}  // namespace

Queue::Queue(std::shared_ptr<Port> port, std::uint16_t index, RailCounters& counters)
    : port_(std::move(port)),
      counters_(counters),
      pool_(port_->pool(index)),
      rings_(port_->rings()),
      port_id_(port_->facts().id),
      index_(index),
      vlan_(port_->config().vlan) {
  static_assert(std::tuple_size_v<decltype(queue_)> + 8 * burst <= Port::buffers_in_hand);
  if (port_->facts().offloads.ip) offload_flags_ |= RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_IP_CKSUM;
  if (port_->facts().offloads.udp) offload_flags_ |= RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_UDP_CKSUM;
  if (rte_pktmbuf_alloc_bulk(pool_, blanks_.data(), burst) != 0) {
    fail(Errc::system_failure, "the device took all its packet buffers; use a udp rail");
  }
}

std::span<const Packet> Queue::receive() {
  if (received_ != 0)
    rte_pktmbuf_free_bulk(arrivals_.data(), static_cast<unsigned>(std::exchange(received_, 0)));
  const auto pass = port_->try_to_pass();
  if (!pass) return {};
  received_ = rte_eth_rx_burst(port_id_, index_, arrivals_.data(), burst);
  for (std::size_t at = 0; at < received_; ++at) {
    rte_mbuf* const packet = arrivals_[at];
    const bool plain = vlan_ == 0 && packet->nb_segs == 1 && !is_tagged(packet);
    // Field by field: a whole Packet would be copied with wide loads, which stall on the stores that made it.
    const std::size_t size = plain || unwrap(packet) ? packet->data_len : 0;
    arrived_[at].bytes = {start_of(packet), size};
    arrived_[at].ip_checked = (packet->ol_flags & RTE_MBUF_F_RX_IP_CKSUM_MASK) == RTE_MBUF_F_RX_IP_CKSUM_GOOD;
  }
  return {arrived_.data(), received_};
}

// Some devices fill only a power of two of each buffer. Of a packet that is too large for one, only the start
// is kept, which will not parse.
[[gnu::noinline]] bool Queue::unwrap(rte_mbuf* packet) const {
  rte_pktmbuf_linearize(packet);
  return is_tagged(packet) ? leave_vlan(packet) : vlan_ == 0;
}

// False if it is of another VLAN. A tag with no id, which some switches add for its priority, is as good as
// none.
bool Queue::leave_vlan(rte_mbuf* packet) const {
  if ((packet->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED) != 0) {
    return (packet->vlan_tci & VlanTag::id_bits) == vlan_ ||
           (vlan_ == 0 && port_->facts().may_show_hosts_vlan);
  }
  std::byte* const start = start_of(packet);
  const auto tag = load<VlanTag>(start + both_macs);
  std::memmove(start + sizeof tag, start, both_macs);
  rte_pktmbuf_adj(packet, sizeof tag);
  return (tag.priority_and_id & VlanTag::id_bits) == vlan_;
}

// A switch that sorts by the tag's priority gets the class of the DSCP value.
void Queue::enter_vlan(rte_mbuf* packet) const {
  const std::byte* const untagged = start_of(packet);
  const bool ip = load<Big16>(untagged + both_macs) == ethertype_ipv4;
  const unsigned priority = ip ? load<std::uint8_t>(untagged + offsetof(FrameHeaders, ip.service)) >> 5U : 0U;
  rte_pktmbuf_prepend(packet, sizeof(VlanTag));
  std::memmove(start_of(packet), untagged, both_macs);
  store(start_of(packet) + both_macs,
        VlanTag{.priority_and_id = static_cast<std::uint16_t>(priority << 13U | vlan_)});
}

std::byte* Queue::blank(std::size_t index) const { return start_of(blanks_[index]); }

void Queue::queue_blank(std::size_t index, std::size_t size) {
  if (offload_flags_ != 0) {
    blanks_[index]->ol_flags = offload_flags_;
    blanks_[index]->tx_offload =
        rte_mbuf_tx_offload(sizeof(EthernetHeader) + (vlan_ != 0 ? sizeof(VlanTag) : 0), sizeof(Ipv4Header),
                            sizeof(UdpHeader), 0, 0, 0, 0);
  }
  rte_mbuf* const fresh = rte_pktmbuf_alloc(pool_);
  queue(fresh == nullptr ? nullptr : std::exchange(blanks_[index], fresh), size);
}

void Queue::queue_copy(Bytes packet) {
  rte_mbuf* const copy = rte_pktmbuf_alloc(pool_);
  if (copy != nullptr) std::memcpy(start_of(copy), packet.data(), packet.size());
  queue(copy, packet.size());
}

void Queue::queue(rte_mbuf* packet, std::size_t size) {
  if (packet == nullptr || queued_ == queue_.size()) [[unlikely]] {
    rte_pktmbuf_free(packet);
    counters_.send_failures.add();
    return;
  }
  packet->pkt_len = packet->data_len = static_cast<std::uint16_t>(size);
  if (vlan_ != 0) enter_vlan(packet);
  queue_[queued_++] = packet;
}

void Queue::flush() {
  const std::size_t taken = rings_ != nullptr ? hand_to_rings() : hand_to_device(0, queued_);
  if (taken != 0) std::copy(queue_.begin() + taken, queue_.begin() + queued_, queue_.begin());
  queued_ -= taken;
}

std::size_t Queue::hand_to_rings() {
  constexpr std::size_t too_few_for_the_ring = 4;
  if (rings_->unsent() != 0) rings_->retry();
  if (rings_->unsent() != 0) return 0;
  std::size_t direct = 0;
  while (queued_ <= too_few_for_the_ring && direct < queued_ &&
         rings_->send_directly(bytes_of(queue_[direct]))) {
    rte_pktmbuf_free(queue_[direct++]);
  }
  const std::size_t by_ring = hand_to_device(direct, rings_->room_for(queued_ - direct));
  rings_->submitted(by_ring);
  return direct + by_ring;
}

std::size_t Queue::hand_to_device(std::size_t first, std::size_t count) {
  if (count == 0) return 0;
  const auto pass = port_->try_to_pass();
  return pass ? rte_eth_tx_burst(port_id_, index_, &queue_[first], static_cast<std::uint16_t>(count)) : 0;
}

}  // namespace sluice::hw::dpdk
