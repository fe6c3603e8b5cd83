// The daemon's account of itself, as JSON. docs/metrics.md describes it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>
#include <string>

#include "mgmt/readings.hpp"
#include "mgmt/settings.hpp"

namespace sluice::dataplane {
struct PathReport;
}

namespace sluice::mgmt {

struct ClientStatus {
  std::uint64_t id;
  pid_t pid;  // zero if it is in a PID namespace that the daemon cannot see
  uid_t uid;
  Instant since;
  std::uint64_t channels;
  std::uint64_t shared_bytes;
  EngineIndex engine;
  std::uint64_t tx_bytes;
  std::uint64_t rx_bytes;
};

struct StatusPage {
  const Settings& settings;
  const Readings& readings;
  std::vector<hw::Core> polling_cores;
  Instant started = Clock::now();

  // `paths` has a list for each core.
  [[nodiscard]] std::string to_json(std::span<const ClientStatus> clients,
                                    std::span<const std::vector<dataplane::PathReport>> paths = {}) const;
};

}  // namespace sluice::mgmt
