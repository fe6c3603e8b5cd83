// sluiced: reads its settings and runs the daemon.
#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <optional>

#include "config/file.hpp"
#include "core/environment.hpp"
#include "core/error.hpp"
#include "mgmt/daemon.hpp"
#include "tools/sluiced/config_file.hpp"
#include "tools/sluiced/host_check.hpp"
#include "tools/sluiced/setting_text.hpp"

namespace sluice::sluiced {
namespace {

mgmt::Settings read_settings(const CLI::App& app, const std::optional<std::string>& file) {
  mgmt::Settings settings = file ? read_config_file(*file) : mgmt::Settings{};
  if (app.count("--rail") != 0) settings.rails.clear();
  std::string key_file = environment("SLUICE_KEY_FILE").value_or("");
  absl::StripAsciiWhitespace(&key_file);  // as endpoints do
  if (!key_file.empty()) settings.key_file = key_file;
  for (const Setting& setting : all_settings()) {
    try {
      for (const std::string& text : app.get_option(setting.flag)->results()) setting.set(settings, text);
    } catch (const Error& error) {
      fail(error.code(), "{}: {}", setting.flag, error.what());
    }
  }
  return settings;
}

void run(int argc, char** argv) {
  CLI::App app("Polls this host's rails, and carries messages for the endpoints that attach.", "sluiced");
  app.set_version_flag("--version", SLUICE_VERSION);
  for (const Setting& setting : all_settings()) {
    CLI::Option* option = app.add_option(setting.flag)->description(setting.help)->type_name(setting.value);
    if (setting.form == Setting::Form::list) option->take_all();
  }
  std::optional<std::string> file = config::find_file();
  app.add_option("--config", file,
                 "A TOML file of these settings; flags override it (/etc/sluice/sluiced.toml)")
      ->type_name("FILE");
  bool check = false;
  app.add_flag("--check", check, "Check the settings, and this host's devices, cores and key; then exit");
  bool check_file = false;
  app.add_flag("--check-file", check_file, "Check the settings alone, as for another host; then exit");
  mgmt::Start start;
  app.add_flag("--takeover", start.takeover,
               "Inherit the clients and connections of the running daemon, which exits");
  app.add_flag("--background", start.background, "Return once the daemon serves, and leave it running");
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return;
  } catch (const CLI::ParseError& error) {
    fail(Errc::invalid_argument, "{}; see sluiced --help", error.what());
  }

  const mgmt::Settings settings = read_settings(app, file);
  if (check) check_host(settings);
  if (check || check_file) {
    fmt::print("{}: the settings are valid{}\n", file.value_or("sluiced"), check ? " on this host" : "");
    return;
  }
  mgmt::run_daemon(settings, start);
}

}  // namespace
}  // namespace sluice::sluiced

int main(int argc, char** argv) {
  try {
    sluice::sluiced::run(argc, argv);
    return 0;
  } catch (const std::exception& error) {
    // It quotes what the user wrote, and must stay one line.
    std::string line = absl::StrReplaceAll(error.what(), {{"\n", "\\n"}, {"\r", "\\r"}});
    std::ranges::replace_if(line, absl::ascii_iscntrl, '?');
    std::fprintf(stderr, "sluiced: %s\n", line.c_str());
    return 1;
  }
}
