#include "tools/sluice/doctor/doctor.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "config/file.hpp"
#include "core/bytes.hpp"
#include "core/error.hpp"
#include "tools/sluice/daemon_socket.hpp"
#include "tools/sluice/doctor/checks.hpp"
#include "tools/sluice/doctor/program.hpp"
#include "tools/sluice/text.hpp"

namespace sluice::doctor {
namespace {

using Json = nlohmann::json;

constexpr std::array level_names{"ok", "note", "warning", "problem"};

// The daemon is the judge of its own file.
void read_configuration(Setup& setup, Findings& findings) {
  const std::optional<std::string> path = config::find_file();
  if (!path) return findings.push_back({Level::ok, "config", "there is no file, so the defaults apply"});
  const auto daemon = std::filesystem::read_symlink("/proc/self/exe").replace_filename("sluiced");
  if (const Output check = run_program({daemon, "--check-file", "--config", *path}); !check.ok) {
    return findings.push_back(
        {Level::problem, "config", check.text, "correct it, and run `sluiced --check`"});
  }
  findings.push_back({Level::ok, "config", *path + " is valid"});
  const toml::table file = config::read_file(*path);
  if (const toml::array* rails = file["rails"].as_array()) {
    for (const toml::node& rail : *rails) setup.rails.push_back(rail.value_or(std::string()));
  }
  if (const auto list = file["cores"].value<std::string>()) setup.reserved_cores = hw::parse_core_list(*list);
  if (const auto core = file["cores"].value<hw::Core>()) setup.reserved_cores = {*core};
  setup.port = file["port"].value_or(default_port);
  if (setup.key_file.empty()) setup.key_file = file["key_file"].value_or("");
  setup.user = file["user"].value_or(setup.user);
}

void ask_daemon(const std::string& socket, Setup& setup, Findings& findings) {
  if (!client::daemon_answers(socket)) {
    const bool denied = errno == EACCES;
    return findings.push_back(
        {denied ? Level::warning : Level::note, "daemon",
         denied ? fmt::format("this user may not use {}", socket)
                : fmt::format("none answers at {}, so programs run their own engines", socket),
         denied ? "join the socket's group" : "systemctl enable --now sluiced, if one is wanted"});
  }
  const Json status = Json::parse(tools::status_across_upgrades(socket));
  const std::string version = status.at("version");
  findings.push_back(
      version == SLUICE_VERSION
          ? Finding{Level::ok, "daemon", fmt::format("version {} answers at {}", version, socket)}
          : Finding{Level::warning, "daemon", fmt::format("it is version {}, not " SLUICE_VERSION, version),
                    "systemctl reload sluiced"});
  check_traffic(status, findings);
  setup.port = resolve_host(status.at("rails").at(0).value("address", ""), default_port).port;
  if (const auto key = status.find("key_file"); key != status.end())
    setup.daemons_key_file = key->is_null() ? "" : key->get<std::string>();
  setup.rails.clear();
  setup.reserved_cores.clear();
  for (const Json& rail : status.at("rails")) setup.rails.push_back(rail.at("name"));
  if (status.at("spinning")) {
    for (const Json& core : status.value("cores", Json::array()))
      setup.reserved_cores.push_back(core.at("cpu"));
  }
}

Findings examine(const Settings& settings) {
  Setup setup{.key_file = environment("SLUICE_KEY_FILE").value_or("")};
  Findings findings;
  // One that fails does not keep the others from their say.
  const auto attempt = [&](const char* topic, const auto& check) {
    try {
      check(setup, findings);
    } catch (const std::exception& error) {
      findings.push_back({Level::problem, topic, "it could not be checked", error.what()});
    }
  };
  attempt("config", read_configuration);
  attempt("daemon",
          [&](Setup&, Findings&) { ask_daemon(tools::daemon_socket(settings.socket), setup, findings); });
  attempt("key", check_key);
  attempt("device", check_devices);
  attempt("network", check_network);
  attempt("hugepages", check_hugepages);
  attempt("iommu", check_iommu);
  attempt("limits", check_limits);
  attempt("buffers", check_socket_buffers);
  attempt("cores", check_cores);
  return findings;
}

void print_json(const Findings& findings) {
  Json list = Json::array();
  for (const auto& [level, topic, text, fix] : findings) {
    list.push_back({{"level", level_names.at(raw(level))},
                    {"topic", topic},
                    {"text", text},
                    {"fix", fix.empty() ? Json() : Json(fix)}});
  }
  fmt::print("{}\n", Json{{"findings", list}}.dump(-1, ' ', false, Json::error_handler_t::replace));
}

void print_text(const Findings& findings) {
  for (const auto& [level, topic, text, fix] : findings) {
    fmt::print("{:8} {:10} {}\n", level_names.at(raw(level)), topic, tools::printable(text));
    if (!fix.empty()) fmt::print("{:19} fix: {}\n", "", tools::printable(fix));
  }
}

}  // namespace

void run(const Settings& settings) {
  const Findings findings = examine(settings);
  settings.json ? print_json(findings) : print_text(findings);
  const auto problems = std::ranges::count(findings, Level::problem, &Finding::level);
  if (problems != 0) fail(Errc::system_failure, "found {} problem{}", problems, problems == 1 ? "" : "s");
}

}  // namespace sluice::doctor
