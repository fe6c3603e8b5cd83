// `sluice capture`: records a daemon's frames, on any driver, in a pcapng file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace sluice::tools {

struct CaptureSettings {
  std::string file;
  std::string socket;
  std::string peer;  // empty for all
  std::uint64_t count = UINT64_MAX;
  std::optional<double> seconds;
  std::uint32_t snap_length = UINT32_MAX;
};

// Throws Error.
void run_capture(const CaptureSettings& settings);

}  // namespace sluice::tools
