#include "hw/rails.hpp"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <array>
#include <mutex>

#include "core/error.hpp"
#include "core/log.hpp"
#include "hw/faulty/faulty.hpp"
#include "hw/interfaces.hpp"
#include "hw/plugin.hpp"
#include "hw/rail_spec.hpp"
#include "hw/udp/udp_driver.hpp"

namespace sluice::hw {
namespace {

constexpr std::string_view built_in = "udp";

// Each but the first is a plugin, built by hw/NAME.
constexpr auto drivers = std::to_array<std::string_view>({
    built_in,
    "dpdk",
    "verbs",
    "ofi",
    "ucx",
    "portals",
});

// The others are never chosen unasked, and some are slow to load.
constexpr auto choosable = std::to_array<std::string_view>({built_in, "dpdk", "verbs"});

const Plugin& driver_named(std::string_view name) {
  static constexpr Plugin udp{.open_queues = open_udp_queues, .list_devices = list_udp_devices};
  return name == built_in ? udp : load_plugin(name);
}

// Calls `use` with the parsed spec, and names the rail in any Error.
template <class Use>
auto with_spec(const std::string& text, Use use) {
  try {
    const RailSpec spec = parse_rail_spec(text);
    if (std::find(drivers.begin(), drivers.end(), spec.driver) == drivers.end()) {
      fail(Errc::invalid_argument, "there is no driver named '{}'; use one of {}", spec.driver,
           fmt::join(drivers, ", "));
    }
    if (spec.driver == built_in) refuse_arguments(spec.device);
    return use(spec);
  } catch (const Error& error) {
    // Escaped, so that it is one line whatever the user wrote.
    const std::string line = fmt::format("rail '{}': {}", text, error.what());
    throw Error(error.code(), absl::StrReplaceAll(line, {{"\r", "\\r"}, {"\n", "\\n"}}));
  }
}

Queues open_parsed(const RailSpec& spec, const RailRequest& request) {
  const Plugin& driver = driver_named(spec.driver);
  Queues queues;
  if (driver.open_queues != nullptr) {
    queues = driver.open_queues(spec, request);
  } else {
    queues.push_back(driver.open(spec, request.ports));
  }
  if (spec.faults.any()) {
    log::warn("{}:{} damages frames on purpose, as its options ask", spec.driver,
              queues.front()->info().device);
    for (auto& queue : queues) queue = with_faults(std::move(queue), spec.faults);
  }
  return queues;
}

void report(const std::string& spec, const RailInfo& info) {
  log::debug("rail {} is at {}, with frames of {} bytes", spec, to_string(info.address), info.frame_size);
  if (!info.hugepages) {
    static std::once_flag said;
    std::call_once(said, [] { log::info("no hugepages are free, so fragments are on ordinary pages"); });
  }
}

std::vector<Device> devices_of(std::span<const std::string_view> names) {
  std::vector<Device> devices;
  for (const std::string_view name : names) {
    if (name != built_in && !plugin_is_installed(name)) continue;
    try {
      const Plugin& driver = driver_named(name);
      if (driver.list_devices == nullptr) continue;
      for (Device& device : driver.list_devices()) devices.push_back(std::move(device));
    } catch (const Error& error) {
      devices.push_back(
          {.rail = fmt::format("{}:", name), .description = "the driver", .obstacle = error.what()});
    }
  }
  return devices;
}

std::vector<Device> best_first(std::vector<Device> devices) {
  using Choice = Device::Choice;
  std::erase_if(devices,
                [](const Device& each) { return each.choice == Choice::never || !each.obstacle.empty(); });
  const auto merit = [](const Device& each) {
    return std::tuple(each.choice != Choice::last_resort, each.megabits_per_second, each.choice);
  };
  std::stable_sort(devices.begin(), devices.end(),
                   [&](const Device& a, const Device& b) { return merit(a) > merit(b); });
  return devices;
}

}  // namespace

void check_rail(const std::string& spec) {
  with_spec(spec, [](const RailSpec& /*parsed*/) {});
}

void prepare_rail(const std::string& spec) {
  with_spec(spec, [](const RailSpec& parsed) {
    if (const auto prepare = driver_named(parsed.driver).prepare) prepare();
  });
}

Queues open_queues(const std::string& spec, const RailRequest& request) {
  if (request.ports.first > request.ports.last) {
    fail(Errc::invalid_argument, "the port range {}-{} is empty; put the lower port first",
         request.ports.first, request.ports.last);
  }
  Queues queues = with_spec(spec, [&](const RailSpec& parsed) { return open_parsed(parsed, request); });
  report(spec, queues.front()->info());
  return queues;
}

std::vector<Device> list_devices() { return devices_of(drivers); }

Queues open_best_rail(const RailRequest& request) {
  for (const Device& device : best_first(devices_of(choosable))) {
    try {
      Queues queues = open_queues(device.rail, request);
      log::info("no rail was named, so chose {} ({})", device.rail, device.description);
      return queues;
    } catch (const Error& error) {
      // A slower network, or loopback, must not hide that the port is taken or forbidden.
      if (device.choice <= Device::Choice::kernel || error.code() == Errc::name_in_use) throw;
      log::warn("passed over {}", error.what());
    }
  }
  fail(Errc::system_failure, "no interface is up with an IPv4 address; run `ip link set lo up`");
}

Rails open_rails(std::span<const std::string> specs, PortRange ports) {
  Rails rails;
  const auto open = [&](const std::string& spec, PortRange range) {
    rails.push_back(std::move(open_queues(spec, {.ports = range, .line = true}).front()));
  };
  // A peer looks for our other rails at the first one's port, so they take that where it is free.
  const auto add = [&](const std::string& spec) {
    if (rails.empty() || !spec.starts_with("udp:")) return open(spec, ports);
    try {
      open(spec, {rails.front()->info().address.port, rails.front()->info().address.port});
    } catch (const Error&) {
      open(spec, ports);
    }
  };
  if (specs.empty()) add("udp:" + default_interface().name);
  for (const std::string& spec : specs) add(spec);
  return rails;
}

}  // namespace sluice::hw
