// The kernel interfaces behind rails.
#pragma once

#include <string>
#include <vector>

#include "hw/interfaces.hpp"

namespace sluice::tools {

// One for each rail that names one, or the default interface if there are no rails. Throws Error.
std::vector<hw::Interface> interfaces_of(const std::vector<std::string>& rails);

}  // namespace sluice::tools
