#include "tools/sluiced/setting_text.hpp"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>

#include "core/error.hpp"
#include "hw/rail_spec.hpp"
#include "hw/topology.hpp"
#include "ipc/unix_socket.hpp"

namespace sluice::sluiced {

void add_rail(mgmt::Settings& settings, std::string_view text) {
  hw::parse_rail_spec(text);
  settings.rails.emplace_back(text);
}

void set_cores(mgmt::Settings& settings, std::string_view text) {
  settings.cores = hw::parse_core_list(text);
}

void set_socket(mgmt::Settings& settings, std::string_view text) {
  settings.socket = ipc::SocketName::path(text).text();
}

void set_metrics(mgmt::Settings& settings, std::string_view text) {
  if (absl::EqualsIgnoreCase(std::string(text), "off")) {
    settings.metrics.reset();
    return;
  }
  const std::size_t colon = text.find(':');
  if (colon == 0 || colon == std::string_view::npos || !parse_port(text.substr(colon + 1))) {
    fail(Errc::invalid_argument, "'{}' is not ADDRESS:PORT; give one such as {}, or off", text,
         to_string(mgmt::default_metrics));
  }
  settings.metrics = resolve_host(text, 0);
}

void set_port(mgmt::Settings& settings, std::string_view text) {
  const auto port = parse_port(text);
  if (!port) fail(Errc::invalid_argument, "'{}' is not a port; give a number from 1 to 65535", text);
  settings.port = *port;
}

void set_timeout(mgmt::Settings& settings, std::string_view text) {
  constexpr double shortest = 0.01;
  constexpr double longest = 1e6;
  double seconds = 0;
  if (!absl::SimpleAtod(std::string(text), &seconds) ||
      !(seconds == 0 || (seconds >= shortest && seconds <= longest))) {
    fail(Errc::invalid_argument, "'{}' is not a timeout; give seconds from {} to {}, or 0 for none", text,
         shortest, longest);
  }
  settings.timeout = std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
}

}  // namespace sluice::sluiced
