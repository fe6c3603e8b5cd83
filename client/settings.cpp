#include "client/settings.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "client/daemon/daemon_route.hpp"
#include "config/site.hpp"
#include "core/environment.hpp"
#include "core/error.hpp"
#include "core/log.hpp"

namespace sluice::client {
namespace {

constexpr std::chrono::hours longest_timeout{24 * 365};

// Without the blanks or carriage return that a script may have left around it.
std::optional<std::string> variable(const char* name) {
  std::optional<std::string> value = environment(name);
  if (value) absl::StripAsciiWhitespace(&*value);
  return value && !value->empty() ? value : std::nullopt;
}

[[noreturn]] void refuse(const char* name, const std::string& value, std::string_view remedy) {
  fail(Errc::invalid_argument, "{} is \"{}\"; {}", name, absl::CHexEscape(value), remedy);
}

bool same_host_from_environment() {
  const std::string text = variable("SLUICE_SAME_HOST").value_or("on");
  bool on = absl::EqualsIgnoreCase(text, "on");
  if (!on && !absl::EqualsIgnoreCase(text, "off") && !absl::SimpleAtob(text, &on)) {
    refuse("SLUICE_SAME_HOST", text, "set it to on or off");
  }
  return on;
}

Duration timeout_of(const Options& options) {
  if (options.timeout) {
    if (options.timeout->count() < 0)
      fail(Errc::invalid_argument, "the timeout is negative; 0 means for ever");
    return *options.timeout > longest_timeout ? Duration::zero() : *options.timeout;
  }
  const std::optional<std::string> text = variable("SLUICE_TIMEOUT");
  if (!text) return default_timeout;
  double number = 0;
  const bool parsed = absl::SimpleAtod(*text, &number);
  if (!parsed || !(number == 0 || number >= 0.001)) {
    refuse("SLUICE_TIMEOUT", *text, "set it to a number of seconds, or to 0 for ever");
  }
  const std::chrono::duration<double> seconds(number);
  return seconds > longest_timeout ? Duration::zero() : std::chrono::duration_cast<Duration>(seconds);
}

hw::PortRange ports_of(const Options& options) {
  const std::optional<std::string> text = variable("SLUICE_PORTS");
  if (options.port != 0 || !text) return {options.port, options.port};
  const std::size_t dash = text->find('-');
  const auto first = parse_port(text->substr(0, dash));
  const auto last = dash == std::string::npos ? first : parse_port(text->substr(dash + 1));
  if (!first || !last || *first > *last)
    refuse("SLUICE_PORTS", *text, "set it to a range such as 40000-40999");
  return {*first, *last};
}

}  // namespace

Settings::Settings(const Options& options)
    : socket(options.socket),
      embedded{options.rails, ports_of(options), options.port != 0, timeout_of(options)},
      same_host(options.same_host ? *options.same_host : same_host_from_environment()),
      matching{options.unexpected_bytes, options.unexpected_messages, embedded.timeout} {
  if (!socket.empty() && !embedded.rails.empty()) {
    fail(Errc::invalid_argument,
         "both a socket and rails are set; a daemon has its own rails, so choose one");
  }
  embedded.key_file = !options.key_file.empty() ? options.key_file : variable("SLUICE_KEY_FILE").value_or("");
  if (socket.empty() && embedded.rails.empty()) socket = variable("SLUICE_SOCKET").value_or("");
  if (!socket.empty()) return;
  if (embedded.rails.empty()) {
    const std::string rails = variable("SLUICE_RAILS").value_or("");
    embedded.rails = absl::StrSplit(rails, absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty());
  }
  config::Site site = config::read_site();
  // Choosing one's own rails is no reason to send in the clear on a site that has a key.
  if (embedded.key_file.empty()) embedded.key_file = std::move(site.key_file);
  if (!embedded.rails.empty()) return;
  const std::string usual_socket = site.socket.value_or(default_socket);
  // A program that asks for a port of its own would not be found at the daemon's.
  if ((options.port == 0 || options.port == default_port) && daemon_answers(usual_socket)) {
    socket = usual_socket;
  } else {
    if (site.rails_are_the_daemons)
      log::warn("no daemon answers, and the configured rails need one; using the default rail");
    embedded.rails = std::move(site.rails);
  }
}

}  // namespace sluice::client
