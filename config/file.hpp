// The site's configuration file, which the daemon and embedded endpoints both read.
#pragma once

#include <toml++/toml.h>

#include <optional>
#include <string>

namespace sluice::config {

// SLUICE_CONFIG, or else /etc/sluice/sluiced.toml if there is one.
std::optional<std::string> find_file();

// Throws Error, naming the file and the line.
toml::table read_file(const std::string& path);

}  // namespace sluice::config
