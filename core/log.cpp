#include "core/log.hpp"

#include <absl/strings/ascii.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "core/environment.hpp"

namespace sluice::log {
namespace {

spdlog::level::level_enum translate(Level level) {
  return static_cast<spdlog::level::level_enum>(spdlog::level::debug + static_cast<int>(level));
}

// Private, so that a host program's own spdlog settings are left alone, and never destroyed, so that
// endpoints can still log from static destructors.
spdlog::logger& logger() {
  static spdlog::logger* const instance = [] {
    auto* made = new spdlog::logger("sluice", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made->set_pattern("%Y-%m-%d %T.%e sluice[%P] %l: %v");
    made->set_level(spdlog::level::warn);
    if (const auto text = environment("SLUICE_LOG")) {
      const std::string name = absl::AsciiStrToLower(*text);
      const auto level = spdlog::level::from_str(name);
      if (level != spdlog::level::off || name == "off") {
        made->set_level(level);
      } else {
        made->warn("SLUICE_LOG={} is not a level; use debug, info, warn, error or off", *text);
      }
    }
    return made;
  }();
  return *instance;
}

}  // namespace

bool enabled(Level level) { return logger().should_log(translate(level)); }

void write(Level level, std::string_view line) { logger().log(translate(level), line); }

void set_default_level(Level level) {
  if (!environment("SLUICE_LOG")) logger().set_level(translate(level));
}

}  // namespace sluice::log
