// Each setting from its text, checked in one place for flags and for the configuration file.
#pragma once

#include <string_view>

#include "mgmt/settings.hpp"

namespace sluice::sluiced {

// These throw Error with what is wrong and what would be right. The caller adds where it was written.
void add_rail(mgmt::Settings& settings, std::string_view text);
void set_cores(mgmt::Settings& settings, std::string_view text);
void set_socket(mgmt::Settings& settings, std::string_view text);
void set_metrics(mgmt::Settings& settings, std::string_view text);
void set_port(mgmt::Settings& settings, std::string_view text);
void set_timeout(mgmt::Settings& settings, std::string_view text);

using Setter = void (*)(mgmt::Settings&, std::string_view);

}  // namespace sluice::sluiced
