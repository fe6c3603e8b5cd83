// `sluice ping`: whether another host's engine answers, over the rails that traffic would take.
#pragma once

#include <cstdint>
#include <string>

namespace sluice::tools {

struct PingSettings {
  std::string host;         // HOST[:PORT]
  std::uint64_t count = 4;  // 0 is until stopped
  double interval = 0.25;
  double timeout = 1;
  bool json = false;
};

// Throws Error, also when no probe was answered.
void run_ping(const PingSettings& settings);

}  // namespace sluice::tools
