// Drivers that live in a shared object of their own, so that Sluice loads where their libraries are absent.
#pragma once

#include <memory>

#include "core/log.hpp"
#include "hw/devices.hpp"
#include "hw/rail_spec.hpp"
#include "hw/rails.hpp"

namespace sluice::hw {

// All that libsluice-DRIVER-driver.so exports, under the name `sluice_plugin`. Its functions throw Error.
struct Plugin {
  // Raise it whenever Driver, or anything else that crosses this boundary, changes.
  static constexpr int current_version = 3;

  int version = current_version;
  void (*set_log_level)(log::Level level) = log::set_default_level;  // a plugin has its own copy of the log
  // A driver has one of these two: the second if it can serve several queues.
  std::unique_ptr<Driver> (*open)(const RailSpec& spec, PortRange ports) = nullptr;
  Queues (*open_queues)(const RailSpec& spec, const RailRequest& request) = nullptr;
  std::vector<Device> (*list_devices)() = nullptr;
  void (*prepare)() = nullptr;  // see prepare_rail
};

bool plugin_is_installed(std::string_view driver);

// It stays loaded for good. Throws Error.
const Plugin& load_plugin(std::string_view driver);

}  // namespace sluice::hw
