// The log: one line an event on standard error, at the level that SLUICE_LOG names. Any thread.
#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

namespace sluice::log {

enum class Level { debug, info, warn, error };

bool enabled(Level level);
void write(Level level, std::string_view line);

// The level that applies when SLUICE_LOG is unset; `warn` until this is called.
void set_default_level(Level level);

template <class... Args>
void at(Level level, fmt::format_string<Args...> format, Args&&... args) {
  if (enabled(level)) write(level, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  at(Level::debug, format, std::forward<Args>(args)...);
}

template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  at(Level::info, format, std::forward<Args>(args)...);
}

template <class... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  at(Level::warn, format, std::forward<Args>(args)...);
}

}  // namespace sluice::log
