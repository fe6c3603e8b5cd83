// An open port of an RDMA device, which its rail shares with each engine's queue pairs. Any thread, but
// where it says otherwise.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/net_address.hpp"
#include "hw/fabric/owned.hpp"
#include "hw/verbs/gid.hpp"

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

std::vector<std::string> device_names();

class Port {
 public:
  explicit Port(const PortChoice& choice);  // throws Error

  [[nodiscard]] ibv_context* context() const { return context_.get(); }
  [[nodiscard]] const std::string& name() const { return choice_.device; }
  [[nodiscard]] std::uint8_t number() const { return number_; }
  [[nodiscard]] const ibv_device_attr& device() const { return device_; }
  [[nodiscard]] bool is_roce() const { return port_.link_layer == IBV_LINK_LAYER_ETHERNET; }
  [[nodiscard]] ibv_mtu mtu() const { return port_.active_mtu; }
  [[nodiscard]] std::uint32_t mtu_bytes() const { return 128U << port_.active_mtu; }
  [[nodiscard]] std::uint32_t max_message_bytes() const { return port_.max_msg_sz; }

  [[nodiscard]] Origin origin() const;

  // On RoCE the kernel makes its caller wait for ARP, up to a second, whenever it is given an address. So a
  // polling thread gives it only those that have answered another thread, and are held here.
  void hold_reachable(const Location& peer);
  void drop_reachable(const Location& peer);
  [[nodiscard]] bool is_quick_to_reach(const Location& peer) const;

  // Warns of each kind of failed work request once.
  void report(std::string_view what, const ibv_wc& failure);

  // These are for the driver's thread. They go by the device's events, since asking the port takes a command
  // to its firmware.
  bool has_link();
  bool take_move() { return std::exchange(moved_, false); }

 private:
  [[nodiscard]] std::vector<ibv_gid_entry> gid_table() const;
  void choose_port();
  void choose_gid();
  void look_for_move();

  PortChoice choice_;
  Owned<ibv_context, ibv_close_device> context_;
  std::uint8_t number_ = 1;
  bool active_ = true;
  bool moved_ = false;
  ibv_device_attr device_{};
  ibv_port_attr port_{};  // as it was at first
  std::atomic<std::uint64_t> reported_{0};

  mutable std::mutex mutex_;  // for the rest, which only set-up reads
  Origin origin_;
  std::vector<Location> reachable_;
};

}  // namespace sluice::hw::verbs
