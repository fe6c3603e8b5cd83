// The daemon's configuration file, in TOML.
#pragma once

#include <string>

#include "mgmt/settings.hpp"

namespace sluice::sluiced {

// What the file leaves out keeps its default. Throws Error, naming the file and the line.
mgmt::Settings read_config_file(const std::string& path);

}  // namespace sluice::sluiced
