// sluiced: reads its settings and runs the daemon.
#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <array>
#include <optional>

#include "core/error.hpp"
#include "mgmt/daemon.hpp"
#include "tools/sluiced/config_file.hpp"
#include "tools/sluiced/setting_text.hpp"

namespace sluice::sluiced {
namespace {

struct Flag {
  const char* name;
  const char* value;
  Setter set;
  const char* help;
};

constexpr std::array flags{
    Flag{"--rail", "SPEC", add_rail,
         "A device to use, such as udp:eth1 or dpdk:eth1; may be repeated (udp on the fastest interface)"},
    Flag{"--cores", "LIST", set_cores, "Poll on one of these CPUs, such as 2,4-5, and spin when idle"},
    Flag{"--socket", "PATH", set_socket, "Where clients attach (/run/sluice/sluiced.sock)"},
    Flag{"--metrics", "ADDRESS:PORT", set_metrics, "Where Prometheus scrapes, or off (127.0.0.1:9733)"},
    Flag{"--port", "PORT", set_port, "The UDP port that peers reach (7733)"},
    Flag{"--timeout", "SECONDS", set_timeout, "How long a silent peer is given; 0 is for ever (10)"},
};

// Nothing when the user asked only for the help or the version.
std::optional<mgmt::Settings> read_settings(int argc, char** argv) {
  CLI::App app("Polls this host's rails, and carries messages for the endpoints that attach.", "sluiced");
  app.set_version_flag("--version", SLUICE_VERSION);
  for (const Flag& flag : flags) app.add_option(flag.name)->description(flag.help)->type_name(flag.value);
  const CLI::Option* rails = app.get_option("--rail")->take_all();
  std::string file;
  const CLI::Option* config =
      app.add_option("--config", file, "A TOML file of these settings; flags override it")->type_name("FILE");
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    fail(Errc::invalid_argument, "{}; see sluiced --help", error.what());
  }

  mgmt::Settings settings = config->empty() ? mgmt::Settings{} : read_config_file(file);
  if (!rails->empty()) settings.rails.clear();
  for (const Flag& flag : flags) {
    try {
      for (const std::string& text : app.get_option(flag.name)->results()) flag.set(settings, text);
    } catch (const Error& error) {
      fail(error.code(), "{}: {}", flag.name, error.what());
    }
  }
  return settings;
}

}  // namespace
}  // namespace sluice::sluiced

int main(int argc, char** argv) {
  try {
    if (const auto settings = sluice::sluiced::read_settings(argc, argv)) sluice::mgmt::run_daemon(*settings);
    return 0;
  } catch (const std::exception& error) {
    // It quotes what the user wrote, and must stay one line.
    const std::string line = absl::StrReplaceAll(error.what(), {{"\n", "\\n"}, {"\r", "\\r"}});
    std::fprintf(stderr, "sluiced: %s\n", line.c_str());
    return 1;
  }
}
