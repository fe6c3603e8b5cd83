// The options that follow a fabric device's name, as in verbs:mlx5_0,sl=3. Everything here throws Error.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "hw/rail_spec.hpp"

namespace sluice::hw::fabric {

// The two parts of FIRST[/SECOND].
inline std::pair<std::string, std::string> split_at_slash(const std::string& name) {
  const std::size_t slash = name.find('/');
  return {name.substr(0, slash), slash == std::string::npos ? "" : name.substr(slash + 1)};
}

class Arguments {
 public:
  // Refuses any that is not `known`, and the options of all rails that a fabric has no use for. List "dscp"
  // if the driver obeys it.
  Arguments(const RailSpec& spec, std::initializer_list<std::string_view> known);

  [[nodiscard]] std::optional<std::uint32_t> number(const std::string& name, std::uint32_t least,
                                                    std::uint32_t most) const;
  // One of `choices`, or empty.
  [[nodiscard]] std::string_view word(const std::string& name,
                                      std::initializer_list<std::string_view> choices) const;

 private:
  std::map<std::string, std::string> values_;
};

}  // namespace sluice::hw::fabric
