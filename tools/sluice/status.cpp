#include "tools/sluice/status.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "tools/sluice/daemon_socket.hpp"

namespace sluice::tools {
namespace {

using OrderedJson = nlohmann::ordered_json;

constexpr int value_column = 26;

std::string to_text(const OrderedJson& value) {
  if (value.is_null()) return "none";
  if (value.is_boolean()) return value.get<bool>() ? "yes" : "no";
  if (value.is_number_float()) return fmt::format("{:.7g}", value.get<double>());
  const std::string text = value.dump();  // which escapes control characters
  return value.is_string() ? text.substr(1, text.size() - 2) : text;
}

// No field is known by name, so a newer daemon's additions show too.
void print_section(const std::string& heading, const OrderedJson& object) {
  fmt::print("{}\n", heading);
  for (const auto& field : object.items()) {
    if (field.value().is_array()) continue;
    fmt::print("  {:{}} {}\n", field.key(), value_column, to_text(field.value()));
  }
}

}  // namespace

void print_status(const StatusSettings& settings) {
  const OrderedJson status = OrderedJson::parse(status_across_upgrades(daemon_socket(settings.socket)));
  if (settings.json) {
    fmt::print("{}\n", status.dump());
    return;
  }
  print_section("daemon", status);
  for (const auto& list : status.items()) {
    if (!list.value().is_array()) continue;
    if (list.value().empty()) fmt::print("{}: none\n", list.key());
    std::size_t number = 0;
    for (const OrderedJson& item : list.value()) {
      print_section(fmt::format("{}: {} of {}", list.key(), ++number, list.value().size()), item);
    }
  }
}

}  // namespace sluice::tools
