// `sluice top`: a daemon's rates by rail, core, peer and client, refreshed until it is stopped.
#pragma once

#include <cstdint>
#include <string>

namespace sluice::tools {

struct TopSettings {
  std::string socket;
  double interval = 1;
  std::uint64_t count = 0;  // of screens; 0 is until stopped
  std::size_t rows = 10;    // of peers, and of clients
};

// Throws Error.
void run_top(const TopSettings& settings);

}  // namespace sluice::tools
