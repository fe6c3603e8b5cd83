// Each setting from its text, checked in one place for flags and for the configuration file.
#pragma once

#include <span>
#include <string_view>

#include "mgmt/settings.hpp"

namespace sluice::sluiced {

struct Setting {
  // How the file writes it.
  enum class Form { string, number, either, list };

  const char* flag;
  const char* key;
  Form form;
  const char* value;  // its name in the help
  // Throws Error with what is wrong and what would be right. The caller adds where it was written.
  void (*set)(mgmt::Settings&, std::string_view);
  const char* help;
};

std::span<const Setting> all_settings();

}  // namespace sluice::sluiced
