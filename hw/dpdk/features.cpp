#include "hw/dpdk/features.hpp"

#include <rte_flow.h>

#include <array>
#include <numeric>
#include <vector>

#include "core/bytes.hpp"
#include "core/error.hpp"

namespace sluice::hw::dpdk {
namespace {

// Ports are hashed too, so that one peer's engines and flows spread. Some devices hash only addresses.
constexpr std::uint64_t udp_hash = RTE_ETH_RSS_NONFRAG_IPV4_UDP;
constexpr std::uint64_t any_hash = udp_hash | RTE_ETH_RSS_IPV4;

void require_mtu(const rte_eth_dev_info& device, std::uint32_t mtu) {
  const std::uint32_t most =
      std::min<std::uint32_t>(device.max_mtu, device.max_rx_pktlen - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN);
  if (mtu > most)
    fail(Errc::invalid_argument, "the device cannot carry an MTU of {}; add ,mtu={}", mtu, most);
}

[[noreturn]] void fail_to_share(const rte_flow_error& error) {
  fail(Errc::system_failure,
       "the port cannot be shared with the kernel ({}); it needs CAP_NET_RAW, CAP_NET_ADMIN and flow "
       "steering, "
       "or else use a udp rail",
       error.message != nullptr ? error.message : errno_text(rte_errno));
}

}  // namespace

Features choose_features(const rte_eth_dev_info& device, const PortConfig& config) {
  Features features;
  rte_eth_conf& settings = features.settings;
  settings.rxmode.offloads = device.rx_offload_capa & RTE_ETH_RX_OFFLOAD_VLAN_STRIP;
  if (config.kind == DeviceKind::af_packet || config.kind == DeviceKind::memif) {
    return features;  // both carry more than they admit to
  }
  require_mtu(device, config.mtu);
  settings.rxmode.mtu = config.mtu;
  if (!config.is_nic()) return features;

  settings.rxmode.offloads |= device.rx_offload_capa & RTE_ETH_RX_OFFLOAD_IPV4_CKSUM;
  if (config.vlan != 0) settings.rxmode.offloads |= device.rx_offload_capa & RTE_ETH_RX_OFFLOAD_VLAN_FILTER;
  settings.txmode.offloads =
      device.tx_offload_capa & (RTE_ETH_TX_OFFLOAD_IPV4_CKSUM | RTE_ETH_TX_OFFLOAD_UDP_CKSUM);
  if ((device.flow_type_rss_offloads & any_hash) != 0) {
    features.queues =
        std::max<std::uint16_t>(std::min({config.queues, device.max_rx_queues, device.max_tx_queues}), 1);
  }
  if (features.queues > 1 && config.kind == DeviceKind::other) {
    settings.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
    settings.rx_adv_conf.rss_conf.rss_hf = device.flow_type_rss_offloads & any_hash;
  }
  return features;
}

void isolate(std::uint16_t port) {
  rte_flow_error error{};
  if (rte_flow_isolate(port, 1, &error) != 0) fail_to_share(error);
}

// The rule ends with the port, or on ConnectX with the process.
void steer_to_queues(std::uint16_t port, NetAddress own, std::uint16_t queues) {
  const rte_flow_item_ipv4 ip{{.dst_addr = rte_cpu_to_be_32(raw(own.ip))}};
  const rte_flow_item_ipv4 ip_mask{{.dst_addr = UINT32_MAX}};
  const rte_flow_item_udp udp{{.dst_port = rte_cpu_to_be_16(own.port)}};
  const rte_flow_item_udp udp_mask{{.dst_port = UINT16_MAX}};
  const std::array pattern{rte_flow_item{.type = RTE_FLOW_ITEM_TYPE_ETH},
                           rte_flow_item{.type = RTE_FLOW_ITEM_TYPE_IPV4, .spec = &ip, .mask = &ip_mask},
                           rte_flow_item{.type = RTE_FLOW_ITEM_TYPE_UDP, .spec = &udp, .mask = &udp_mask},
                           rte_flow_item{.type = RTE_FLOW_ITEM_TYPE_END}};

  std::vector<std::uint16_t> all(queues);
  std::iota(all.begin(), all.end(), 0);
  const rte_flow_action_rss spread{.types = udp_hash, .queue_num = queues, .queue = all.data()};
  const rte_flow_action_queue only{.index = 0};
  const std::array actions{queues > 1 ? rte_flow_action{RTE_FLOW_ACTION_TYPE_RSS, &spread}
                                      : rte_flow_action{RTE_FLOW_ACTION_TYPE_QUEUE, &only},
                           rte_flow_action{RTE_FLOW_ACTION_TYPE_END}};
  const rte_flow_attr arriving{.ingress = 1};
  rte_flow_error error{};
  if (rte_flow_create(port, &arriving, pattern.data(), actions.data(), &error) == nullptr)
    fail_to_share(error);
}

}  // namespace sluice::hw::dpdk
