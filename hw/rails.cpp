#include "hw/rails.hpp"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <array>
#include <mutex>

#include "core/error.hpp"
#include "core/log.hpp"
#include "hw/interfaces.hpp"
#include "hw/plugin.hpp"
#include "hw/rail_spec.hpp"
#include "hw/udp/udp_driver.hpp"

namespace sluice::hw {
namespace {

struct Registration {
  std::string_view name;
  std::unique_ptr<Driver> (*open)(const RailSpec& spec, PortRange ports);
};

constexpr std::array drivers{
    Registration{"udp", open_udp_rail},
    Registration{"dpdk", open_plugin_rail},
};

std::unique_ptr<Driver> open_rail(const RailSpec& spec, PortRange ports) {
  std::vector<std::string_view> names;
  for (const Registration& driver : drivers) {
    if (driver.name == spec.driver) return driver.open(spec, ports);
    names.push_back(driver.name);
  }
  fail(Errc::invalid_argument, "there is no driver named '{}'; use one of {}", spec.driver,
       fmt::join(names, ", "));
}

std::unique_ptr<Driver> open_rail(const std::string& text, PortRange ports) {
  try {
    auto rail = open_rail(parse_rail_spec(text), ports);
    log::debug("rail {} is at {}, with frames of {} bytes", text, to_string(rail->info().address),
               rail->info().frame_size);
    if (!rail->info().hugepages) {
      static std::once_flag said;
      std::call_once(said, [] { log::info("no hugepages are free, so fragments are on ordinary pages"); });
    }
    return rail;
  } catch (const Error& error) {
    // Escaped, so that it is one line whatever the user wrote.
    const std::string line = fmt::format("rail '{}': {}", text, error.what());
    throw Error(error.code(), absl::StrReplaceAll(line, {{"\r", "\\r"}, {"\n", "\\n"}}));
  }
}

}  // namespace

Rails open_rails(std::span<const std::string> specs, PortRange ports) {
  if (ports.first > ports.last) {
    fail(Errc::invalid_argument, "the port range {}-{} is empty; put the lower port first", ports.first,
         ports.last);
  }
  Rails rails;
  if (specs.empty()) rails.push_back(open_rail("udp:" + default_interface().name, ports));
  for (const std::string& spec : specs) rails.push_back(open_rail(spec, ports));
  return rails;
}

}  // namespace sluice::hw
