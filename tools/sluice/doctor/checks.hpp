// The doctor's checks, and what they share.
#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "hw/topology.hpp"
#include "sluice/types.hpp"

namespace sluice::doctor {

enum class Level {
  ok,
  note,     // of no concern to the rails in use
  warning,  // Sluice works, but worse than it could
  problem,  // it does not work
};

struct Finding {
  Level level;
  std::string topic;
  std::string text;
  std::string fix;
};
using Findings = std::vector<Finding>;

// What the running daemon uses, or else what the configuration asks for.
struct Setup {
  std::vector<std::string> rails;
  std::vector<hw::Core> reserved_cores;  // on which it spins
  std::uint16_t port = default_port;
  std::string key_file;                         // that a new engine would take
  std::optional<std::string> daemons_key_file;  // if one answers; empty if it has none
  std::string user = "sluice";                  // whom the daemon becomes
  std::filesystem::path root = "/";             // of /proc and /sys
};

// Each adds at least one finding.
void check_hugepages(const Setup& setup, Findings& findings);
void check_iommu(const Setup& setup, Findings& findings);
void check_limits(const Setup& setup, Findings& findings);
void check_socket_buffers(const Setup& setup, Findings& findings);
void check_cores(const Setup& setup, Findings& findings);
void check_key(const Setup& setup, Findings& findings);
void check_devices(const Setup& setup, Findings& findings);
void check_network(const Setup& setup, Findings& findings);  // the MTU and the firewall
void check_traffic(const nlohmann::json& status, Findings& findings);

}  // namespace sluice::doctor
