#include "tools/sluiced/config_file.hpp"

#include <fmt/format.h>

#include "config/file.hpp"
#include "core/error.hpp"
#include "tools/sluiced/setting_text.hpp"

namespace sluice::sluiced {
namespace {

using Form = Setting::Form;

std::string text_of(const toml::node& value, Form form) {
  if (form == Form::number || form == Form::either) {
    if (value.is_integer()) return fmt::format("{}", value.as_integer()->get());
    if (value.is_floating_point()) return fmt::format("{}", value.as_floating_point()->get());
  }
  if (form == Form::number) fail(Errc::invalid_argument, "expected a number, without quotes");
  if (!value.is_string()) fail(Errc::invalid_argument, "expected a string; put the value in quotes");
  return value.as_string()->get();
}

const Setting& setting_named(std::string_view key) {
  std::vector<std::string_view> keys;
  for (const Setting& setting : all_settings()) {
    if (key == setting.key) return setting;
    keys.emplace_back(setting.key);
  }
  fail(Errc::invalid_argument, "unknown key; the keys are {}", fmt::join(keys, ", "));
}

// `line` follows the value being read, for the error.
void apply(mgmt::Settings& settings, const Setting& setting, const toml::node& value, unsigned& line) {
  if (setting.form != Form::list) return setting.set(settings, text_of(value, setting.form));
  if (!value.is_array()) fail(Errc::invalid_argument, R"(expected a list, such as ["udp:eth1"])");
  for (const toml::node& item : *value.as_array()) {
    line = item.source().begin.line;
    setting.set(settings, text_of(item, Form::string));
  }
}

}  // namespace

mgmt::Settings read_config_file(const std::string& path) {
  mgmt::Settings settings;
  const toml::table table = config::read_file(path);
  for (const auto& [key, value] : table) {
    unsigned line = key.source().begin.line;
    try {
      apply(settings, setting_named(key.str()), value, line);
    } catch (const Error& error) {
      fail(error.code(), "{}:{}: {}: {}", path, line, key.str(), error.what());
    }
  }
  return settings;
}

}  // namespace sluice::sluiced
