#include "tools/sluiced/setting_text.hpp"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>

#include <CLI/Error.hpp>
#include <CLI/Validators.hpp>
#include <array>
#include <charconv>
#include <tuple>

#include "core/error.hpp"
#include "hw/rail_spec.hpp"
#include "hw/rails.hpp"
#include "hw/topology.hpp"
#include "ipc/unix_socket.hpp"

namespace sluice::sluiced {
namespace {

void add_rail(mgmt::Settings& settings, std::string_view text) {
  hw::check_rail(std::string(text));
  const hw::RailSpec rail = hw::parse_rail_spec(text);
  const auto place = [](const hw::RailSpec& one) {
    return std::tuple(one.driver, one.device, one.address.value_or(Subnet{}).ip, one.vlan);
  };
  for (const std::string& earlier : settings.rails) {
    if (place(hw::parse_rail_spec(earlier)) != place(rail)) continue;
    fail(Errc::invalid_argument, "'{}' is the same device as '{}'; name each once", text, earlier);
  }
  settings.rails.emplace_back(text);
}

void set_cores(mgmt::Settings& settings, std::string_view text) {
  constexpr std::size_t most = 64;
  settings.cores = hw::parse_core_list(text);
  if (settings.cores.size() > most) {
    fail(Errc::invalid_argument, "that is {} cores; a daemon polls on at most {}", settings.cores.size(),
         most);
  }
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

void set_socket_owner(mgmt::Settings& settings, std::string_view text) {
  const std::size_t colon = text.find(':');
  settings.access.owner.reset();
  settings.access.group.reset();
  if (colon != 0) settings.access.owner = mgmt::find_user(std::string(text.substr(0, colon))).uid;
  if (colon != std::string_view::npos)
    settings.access.group = mgmt::find_group(std::string(text.substr(colon + 1)));
}

void set_socket_mode(mgmt::Settings& settings, std::string_view text) {
  mode_t& mode = settings.access.mode;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, mode, 8);
  if (error != std::errc{} || stop != end || mode > 0777) {
    fail(Errc::invalid_argument, "'{}' is not a mode; give octal digits, such as 0660", text);
  }
}

void set_key_file(mgmt::Settings& settings, std::string_view text) {
  if (text.empty()) fail(Errc::invalid_argument, "the name is empty; give a file that `sluice keygen` made");
  settings.key_file = text;
}

void set_user(mgmt::Settings& settings, std::string_view text) {
  settings.user = mgmt::find_user(std::string(text));
}

void set_user_endpoints(mgmt::Settings& settings, std::string_view text) {
  if (!absl::SimpleAtoi(std::string(text), &settings.limits.endpoints) || settings.limits.endpoints == 0) {
    fail(Errc::invalid_argument, "'{}' is not a number of endpoints; give 1 or more", text);
  }
}

std::size_t parse_size(std::string_view text) {
  std::string digits(text);
  std::size_t size = 0;
  try {
    if (text.find('-') == std::string_view::npos && CLI::AsSizeValue(true)(digits).empty() &&
        absl::SimpleAtoi(digits, &size)) {
      return size;
    }
  } catch (const CLI::ValidationError&) {
  }
  fail(Errc::invalid_argument, "'{}' is not a size; give one such as 512MiB or 16GiB", text);
}

void set_user_shared_memory(mgmt::Settings& settings, std::string_view text) {
  settings.limits.shared_bytes = parse_size(text);
}

void set_user_buffers(mgmt::Settings& settings, std::string_view text) {
  settings.limits.buffer_bytes = parse_size(text);
  if (settings.limits.buffer_bytes < 1 << 20) {
    fail(Errc::invalid_argument, "'{}' is too little for even one busy channel; give 1MiB or more", text);
  }
}

using enum Setting::Form;

constexpr auto table = std::to_array<Setting>({
    {"--rail", "rails", list, "SPEC", add_rail,
     "A device to use, such as udp:eth1 or dpdk:eth1; may be repeated (the best that takes nothing from the "
     "kernel)"},
    {"--cores", "cores", either, "LIST", set_cores,
     "Poll on each of these CPUs, such as 2,4-5, and spin when idle"},
    {"--socket", "socket", string, "PATH", set_socket, "Where clients attach (/run/sluice/sluiced.sock)"},
    {"--socket-owner", "socket_owner", string, "[USER][:GROUP]", set_socket_owner,
     "Who owns the socket (whoever starts the daemon)"},
    {"--socket-mode", "socket_mode", string, "MODE", set_socket_mode,
     "The socket's mode; those who may write to it may attach (0666)"},
    {"--metrics", "metrics", string, "ADDRESS:PORT", set_metrics,
     "Where Prometheus scrapes, or off (127.0.0.1:9733)"},
    {"--port", "port", number, "PORT", set_port, "The UDP port that peers reach (7733)"},
    {"--timeout", "timeout", number, "SECONDS", set_timeout,
     "How long a silent peer is given; 0 is for ever (10)"},
    {"--key-file", "key_file", string, "FILE", set_key_file,
     "Encrypt with the cluster key in this file, from `sluice keygen` (SLUICE_KEY_FILE, or no encryption)"},
    {"--user", "user", either, "USER", set_user,
     "Who to run as once the devices are open (sluice, if root starts it and there is one)"},
    {"--user-endpoints", "user_endpoints", number, "COUNT", set_user_endpoints,
     "How many endpoints one user may attach (2048)"},
    {"--user-shared-memory", "user_shared_memory", either, "SIZE", set_user_shared_memory,
     "How much memory one user may share with the daemon (as much as the host has)"},
    {"--user-buffers", "user_buffers", either, "SIZE", set_user_buffers,
     "How much of the daemon's memory one user's channels may hold (a quarter of the host's)"},
});

}  // namespace

std::span<const Setting> all_settings() { return table; }

}  // namespace sluice::sluiced
