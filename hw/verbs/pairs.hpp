// RDMA over reliable connected (RC) queue pairs. The driver's thread owns it.
//
// A key is good on every queue pair of its protection domain, so each pair has a domain to itself.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <vector>

#include "hw/rdma.hpp"
#include "hw/verbs/completions.hpp"

namespace sluice::hw::verbs {

class Pairs final : public Rdma {
 public:
  Pairs(const Port& port, const RdmaLimits& limits) : port_(port), limits_(limits) {
    events_.reserve(Completions::burst);
  }

  [[nodiscard]] const RdmaLimits& limits() const override { return limits_; }
  std::unique_ptr<RdmaPair> open_pair(std::uint64_t label) override;
  std::span<const RdmaEvent> poll() override;

  // As Completions::arm.
  bool arm() { return !live_.empty() && completions_.arm(); }

 private:
  class Pair;

  void say_refused(std::string_view action);

  const Port& port_;
  RdmaLimits limits_;
  Completions completions_;  // opened with the first pair
  // By serial, since a completion can outlive its queue pair, whose number is then reused.
  absl::flat_hash_map<std::uint64_t, Pair*> live_;
  std::uint64_t last_serial_ = 0;
  bool said_refused_ = false;
  std::vector<RdmaEvent> events_;
};

}  // namespace sluice::hw::verbs
