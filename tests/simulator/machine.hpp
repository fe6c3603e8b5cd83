// What every simulated host has in common.
#pragma once

#include <vector>

#include "dataplane/wire/config.hpp"
#include "hw/rails.hpp"
#include "tests/simulator/network.hpp"

namespace sluice::test {

// Rails after the first have the same address in the subnets that follow.
inline Ipv4 rail_ip(Ipv4 first, std::size_t rail) {
  return Ipv4{raw(first) + (static_cast<std::uint32_t>(rail) << 16U)};
}
inline std::size_t rail_of(Ipv4 ip) { return raw(ip) >> 16U & 0xffU; }
inline bool same_machine(Ipv4 one, Ipv4 other) { return (raw(one) & 0xffffU) == (raw(other) & 0xffffU); }

class Machine {
 public:
  Machine() = default;
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  virtual ~Machine() = default;

  // One pass. Returns when it next needs one, if no frame comes.
  virtual Instant step() = 0;

  bool paused = false;  // as by SIGSTOP

 protected:
  static hw::Rails make_rails(Network& network, Ipv4 ip, const std::vector<RailSettings>& settings) {
    hw::Rails rails;
    for (const RailSettings& rail : settings)
      rails.push_back(network.make_rail({rail_ip(ip, rails.size()), default_port}, rail));
    return rails;
  }

  static std::uint64_t draw_id(Network& network) { return network.below(~std::uint64_t{0}) + 1; }

  static dataplane::EngineConfig seeded(Network& network, dataplane::EngineConfig config) {
    config.to_time_of_day = {};
    config.incarnation = Incarnation{draw_id(network)};
    store(config.seed.data(), draw_id(network));
    return config;
  }
};

}  // namespace sluice::test
