// `sluice keygen`: makes, rotates and identifies key files.
#pragma once

#include <string>

namespace sluice::tools {

struct KeygenSettings {
  std::string file = "-";  // standard output
  bool rotate = false;
  bool show = false;
};

// Throws Error.
void run_keygen(const KeygenSettings& settings);

}  // namespace sluice::tools
