// DPDK's text form of a device: NAME[,ARGUMENT=VALUE]...
#pragma once

#include <absl/strings/str_split.h>

#include <map>
#include <string>

namespace sluice::hw::dpdk {

inline std::map<std::string, std::string> arguments_of(const std::string& device) {
  const std::size_t comma = device.find(',');
  std::map<std::string, std::string> arguments;
  if (comma == std::string::npos) return arguments;
  for (const absl::string_view part : absl::StrSplit(absl::string_view(device).substr(comma + 1), ',')) {
    arguments.insert(std::pair<std::string, std::string>(absl::StrSplit(part, absl::MaxSplits('=', 1))));
  }
  return arguments;
}

}  // namespace sluice::hw::dpdk
