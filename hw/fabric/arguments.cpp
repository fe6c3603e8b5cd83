#include "hw/fabric/arguments.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <algorithm>

#include "core/error.hpp"

namespace sluice::hw::fabric {

Arguments::Arguments(const RailSpec& spec, std::initializer_list<std::string_view> known) {
  const auto require_known = [&](std::string_view name) {
    if (std::find(known.begin(), known.end(), name) != known.end()) return;
    fail(Errc::invalid_argument, "'{}' is not an option of {}; use mtu={}{}{}", name, spec.driver,
         known.size() == 0 ? "" : ", ", fmt::join(known, "=, "), known.size() == 0 ? " or none" : "=");
  };
  if (spec.gateway) require_known("gateway");
  if (spec.vlan) require_known("vlan");
  if (spec.dscp != 0) require_known("dscp");
  for (const auto& [name, value] : arguments_of(spec.device)) {
    const std::string lower = absl::AsciiStrToLower(name);
    require_known(lower);
    values_[lower] = absl::AsciiStrToLower(value);
  }
}

std::optional<std::uint32_t> Arguments::number(const std::string& name, std::uint32_t least,
                                               std::uint32_t most) const {
  const auto found = values_.find(name);
  if (found == values_.end()) return std::nullopt;
  std::uint32_t value = 0;
  if (!absl::SimpleAtoi(found->second, &value) || value < least || value > most) {
    fail(Errc::invalid_argument, "{}={} is not allowed; give a number from {} to {}", name, found->second,
         least, most);
  }
  return value;
}

std::string_view Arguments::word(const std::string& name,
                                 std::initializer_list<std::string_view> choices) const {
  const auto found = values_.find(name);
  if (found == values_.end()) return {};
  const auto* const choice = std::find(choices.begin(), choices.end(), found->second);
  if (choice == choices.end()) {
    fail(Errc::invalid_argument, "{}={} is not allowed; give one of {}", name, found->second,
         fmt::join(choices, ", "));
  }
  return *choice;
}

}  // namespace sluice::hw::fabric
