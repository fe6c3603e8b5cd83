// Drivers that live in a shared object of their own, so that Sluice loads where their libraries are absent.
#pragma once

#include <memory>

#include "core/log.hpp"
#include "hw/rail_spec.hpp"
#include "hw/rails.hpp"

namespace sluice::hw {

// All that libsluice-DRIVER.so exports, under the name `sluice_plugin`.
struct Plugin {
  // Raise it whenever Driver, or anything else that crosses this boundary, changes.
  static constexpr int current_version = 1;

  int version = current_version;
  void (*set_log_level)(log::Level level) = log::set_default_level;  // a plugin has its own copy of the log
  std::unique_ptr<Driver> (*open)(const RailSpec& spec, PortRange ports) = nullptr;
};

// Loads the plugin that the spec names, for good, and opens the rail. Throws Error.
std::unique_ptr<Driver> open_plugin_rail(const RailSpec& spec, PortRange ports);

}  // namespace sluice::hw
