// An open port of an RDMA device, and the ways to its peers. The driver's thread owns it.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "core/net_address.hpp"
#include "hw/fabric/owned.hpp"

namespace sluice::hw::verbs {

using fabric::Owned;
using Domain = Owned<ibv_pd, ibv_dealloc_pd>;
using Region = Owned<ibv_mr, ibv_dereg_mr>;
using QueuePair = Owned<ibv_qp, ibv_destroy_qp>;

struct PortChoice {
  std::string device;
  std::optional<std::uint32_t> port;  // else the first that is active
  std::optional<std::uint32_t> gid_index;
  std::optional<Ipv4> ip;  // prefers the GID that has it
  std::uint8_t service_level = 0;
  std::uint8_t traffic_class = 0;
};

// Where a port is on the fabric.
struct [[gnu::packed]] Location {
  std::array<std::uint8_t, sizeof(ibv_gid)> gid{};
  std::uint16_t lid = 0;
};

std::vector<std::string> device_names();

class Port {
 public:
  explicit Port(const PortChoice& choice);  // throws Error

  [[nodiscard]] ibv_context* context() const { return context_.get(); }
  [[nodiscard]] ibv_comp_channel* channel() const { return channel_.get(); }
  [[nodiscard]] const std::string& name() const { return choice_.device; }
  [[nodiscard]] std::uint8_t number() const { return number_; }
  [[nodiscard]] const ibv_device_attr& device() const { return device_; }
  [[nodiscard]] const ibv_gid_entry& gid() const { return gid_; }
  [[nodiscard]] bool is_roce() const { return port_.link_layer == IBV_LINK_LAYER_ETHERNET; }
  [[nodiscard]] ibv_mtu mtu() const { return port_.active_mtu; }
  [[nodiscard]] std::uint32_t mtu_bytes() const { return 128U << port_.active_mtu; }
  [[nodiscard]] std::uint32_t max_message_bytes() const { return port_.max_msg_sz; }
  [[nodiscard]] std::uint32_t megabits_per_second() const;
  [[nodiscard]] int numa_node() const;

  [[nodiscard]] Location location() const;
  [[nodiscard]] ibv_ah_attr way_to(const Location& peer) const;

  // By the device's events, since asking the port takes a command to its firmware.
  bool has_link();
  // Makes the channel's descriptor unreadable again.
  void clear_channel() const;

 private:
  void choose_port();
  void choose_gid();

  PortChoice choice_;
  Owned<ibv_context, ibv_close_device> context_;
  Owned<ibv_comp_channel, ibv_destroy_comp_channel> channel_;
  std::uint8_t number_ = 1;
  bool active_ = true;
  ibv_device_attr device_{};
  ibv_port_attr port_{};
  ibv_gid_entry gid_{};
};

}  // namespace sluice::hw::verbs
