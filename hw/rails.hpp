// Opening rails from their text form, DRIVER:DEVICE[@ADDRESS/PREFIX].
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "hw/driver.hpp"

namespace sluice::hw {

// The first free port of the range is taken. {0, 0} is any port; a rail that has its IP address to
// itself then takes default_port.
struct PortRange {
  std::uint16_t first = 0;
  std::uint16_t last = 0;
};

using Rails = std::vector<std::unique_ptr<Driver>>;

// With no specs, opens the default rail. Throws Error, with the cause and the fix.
Rails open_rails(std::span<const std::string> specs, PortRange ports);

}  // namespace sluice::hw
