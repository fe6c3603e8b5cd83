#include "tools/sluiced/config_file.hpp"

#include <toml++/toml.h>

#include <filesystem>
#include <fstream>

#include "core/error.hpp"
#include "tools/sluiced/setting_text.hpp"

namespace sluice::sluiced {
namespace {

std::string string_of(const toml::node& value) {
  if (!value.is_string()) fail(Errc::invalid_argument, "expected a string; put the value in quotes");
  return value.as_string()->get();
}

std::string number_of(const toml::node& value) {
  if (value.is_integer()) return fmt::format("{}", value.as_integer()->get());
  if (value.is_floating_point()) return fmt::format("{}", value.as_floating_point()->get());
  fail(Errc::invalid_argument, "expected a number, without quotes");
}

// `line` follows the value being read, for the error.
void apply(mgmt::Settings& settings, std::string_view key, const toml::node& value, unsigned& line) {
  if (key == "rails") {
    if (!value.is_array()) fail(Errc::invalid_argument, R"(expected a list, such as ["udp:eth1"])");
    for (const toml::node& rail : *value.as_array()) {
      line = rail.source().begin.line;
      add_rail(settings, string_of(rail));
    }
  } else if (key == "cores") {
    set_cores(settings, value.is_integer() ? number_of(value) : string_of(value));
  } else if (key == "socket") {
    set_socket(settings, string_of(value));
  } else if (key == "metrics") {
    set_metrics(settings, string_of(value));
  } else if (key == "port") {
    set_port(settings, number_of(value));
  } else if (key == "timeout") {
    set_timeout(settings, number_of(value));
  } else {
    fail(Errc::invalid_argument, "unknown key; the keys are rails, cores, socket, metrics, port and timeout");
  }
}

toml::table parse(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path)) {
    fail(Errc::invalid_argument, "cannot read {}: {}; give --config a TOML file", path,
         errno_text(file ? EISDIR : errno));
  }
  // Read whole, because the parser seeks in a stream, and a pipe would then look empty.
  const std::string text(std::istreambuf_iterator<char>(file), {});
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    fail(Errc::invalid_argument, "{}:{}: {}; the file must be TOML, in UTF-8", path,
         error.source().begin.line, error.description());
  }
}

}  // namespace

mgmt::Settings read_config_file(const std::string& path) {
  mgmt::Settings settings;
  const toml::table table = parse(path);
  for (const auto& [key, value] : table) {
    unsigned line = key.source().begin.line;
    try {
      apply(settings, key.str(), value, line);
    } catch (const Error& error) {
      fail(error.code(), "{}:{}: {}: {}", path, line, key.str(), error.what());
    }
  }
  return settings;
}

}  // namespace sluice::sluiced
