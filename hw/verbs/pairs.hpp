// RDMA over reliable connected (RC) queue pairs. One engine's thread owns it.
//
// A region's remote key is good on every queue pair of its protection domain. So where the device has memory
// windows of type 2, all pairs share a domain whose regions have no remote rights, and a peer is shown a
// window that only its own pair can use. Elsewhere each pair has a domain to itself, and nothing is pinned.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <vector>

#include "hw/rdma.hpp"
#include "hw/verbs/completions.hpp"

namespace sluice::hw::verbs {

class Pairs final : public Rdma {
 public:
  struct Settings {
    RdmaLimits limits;
    bool windows = false;
  };

  Pairs(std::shared_ptr<Port> port, const Settings& settings);  // throws Error

  [[nodiscard]] const RdmaLimits& limits() const override { return limits_; }
  std::unique_ptr<RdmaPair> open_pair(std::uint64_t label) override;
  [[nodiscard]] bool knows_way_to(const PairName& peer) const override;
  std::shared_ptr<Pin> pin(Bytes memory) override;
  [[nodiscard]] bool short_of_room() const override { return short_of_room_; }
  std::span<const RdmaEvent> poll() override;
  bool prepare_sleep(std::vector<int>& descriptors) override;

 private:
  class Pair;

  // A queue is pinned memory too, so one is added for each group of pairs.
  struct Group {
    Completions completions;
    std::size_t pairs = 0;
  };

  Group* group_with_room();
  void note_refusal(std::string_view action, int error);

  std::shared_ptr<Port> port_;
  RdmaLimits limits_;
  Domain shared_domain_;  // null without windows
  Channel channel_{*port_};
  std::deque<Group> groups_;
  // By serial, since a completion can outlive its queue pair, whose number is then reused.
  absl::flat_hash_map<std::uint64_t, Pair*> live_;
  std::uint64_t last_serial_ = 0;
  bool short_of_room_ = false;
  std::vector<int> errors_said_;
  std::vector<RdmaEvent> events_;
};

}  // namespace sluice::hw::verbs
