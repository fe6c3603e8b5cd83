// The command line of `sluice`. Each subcommand is a settings struct and a function, in files of its own.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cctype>
#include <cstdio>
#include <memory>

#include "core/error.hpp"
#include "tools/sluice/perf/perf.hpp"
#include "tools/sluice/perf/protocol.hpp"
#include "tools/sluice/run.hpp"
#include "tools/sluice/status.hpp"

namespace sluice::tools {
namespace {

constexpr int exit_failure = 1;
constexpr int exit_usage = 2;

void add_perf(CLI::App& app) {
  struct Settings {
    bool listen = false;
    perf::ListenerSettings listener;
    perf::ClientSettings client;
  };
  const auto settings = std::make_shared<Settings>();
  perf::ClientSettings& client = settings->client;

  CLI::App& command = *app.add_subcommand("perf", "Measure latency, message rate or bandwidth to a listener");
  CLI::Option* listen = command.add_flag("--listen", settings->listen, "Serve clients until stopped");
  command.add_option("--port", settings->listener.port, "The UDP port to listen on (7733)")
      ->check(CLI::Range(1, 65535))
      ->needs(listen);
  for (CLI::Option* option : {
           command.add_option("host", client.host, "The listener, as HOST[:PORT]"),
           command.add_option("--test", client.test, "latency, rate or bandwidth"),
           command.add_option("--size", client.size, "Bytes in a message, such as 64K (8; 1M for bandwidth)")
               ->transform(CLI::AsSizeValue(false).description("")),
           command
               .add_option("--window", client.window, "Messages in flight (4 MiB of them, from 2 to 1024)")
               ->check(CLI::Range(std::uint64_t{1}, perf::max_window).description("")),
           command.add_option("--seconds", client.seconds, "How long to send (2)"),
           command.add_flag("--verify", client.verify, "Check every byte of every message"),
           command.add_flag("--ordinary-memory", client.ordinary_memory, "Use heap buffers at both ends"),
           command.add_flag("--json", client.json, "Print one JSON object"),
       }) {
    option->excludes(listen);
  }
  command.callback([settings] {
    if (settings->listen) return perf::run_listener(settings->listener);
    if (settings->client.host.empty()) throw CLI::RequiredError("HOST[:PORT] or --listen");
    if (settings->client.test.empty()) throw CLI::RequiredError("--test latency, rate or bandwidth");
    perf::run_client(settings->client);
  });
}

void add_status(CLI::App& app) {
  const auto settings = std::make_shared<StatusSettings>();
  CLI::App& command = *app.add_subcommand("status", "Show the daemon's rails, clients and counters");
  command.add_option("--socket", settings->socket, "The daemon's socket (SLUICE_SOCKET, or the default)");
  command.add_flag("--json", settings->json, "Print one JSON object");
  command.callback([settings] { print_status(*settings); });
}

void add_run(CLI::App& app, std::span<char*> job) {
  CLI::App& command = *app.add_subcommand("run", "Run an MPI job on Sluice: sluice run -- mpirun ...");
  command.prefix_command()->callback([job, &command] {
    if (job.empty() || !command.remaining().empty()) {
      throw CLI::ValidationError("Put the job after two dashes, as in `sluice run -- mpirun -n 2 ./program`");
    }
    run_job(job);
  });
}

// Removes what follows `sluice run --` from `words`. CLI11 would split some of it, such as "[a,b]".
std::span<char*> take_job(std::span<char*>& words) {
  if (words.size() < 3 || words[1] != std::string_view("run") || words[2] != std::string_view("--"))
    return {};
  return std::exchange(words, words.first(2)).subspan(3);
}

// One line, whatever the user or a peer put into it.
int complain(std::string line, int exit_code) {
  std::replace_if(
      line.begin(), line.end(), [](unsigned char letter) { return std::iscntrl(letter) != 0; }, ' ');
  std::fputs(("sluice: " + line + '\n').c_str(), stderr);
  return exit_code;
}

int dispatch(int argc, char** argv) {
  CLI::App app("Sluice, a message data plane for compute clusters", "sluice");
  app.set_version_flag("--version", SLUICE_VERSION);
  app.require_subcommand(0, 1);
  add_perf(app);
  add_status(app);
  std::span<char*> words(argv, argc);
  add_run(app, take_job(words));
  try {
    app.parse(static_cast<int>(words.size()), argv);
    if (app.get_subcommands().empty()) throw CLI::RequiredError("A subcommand");
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const std::string chosen =
        app.get_subcommands().empty() ? "" : app.get_subcommands()[0]->get_name() + ' ';
    return complain(fmt::format("{}; see `sluice {}--help`", error.what(), chosen), exit_usage);
  }
  if (std::fflush(stdout) != 0) fail_system("write to standard output");
  return 0;
}

}  // namespace
}  // namespace sluice::tools

int main(int argc, char** argv) {
  using namespace sluice::tools;
  try {
    return dispatch(argc, argv);
  } catch (const sluice::Error& error) {
    return complain(error.what(), error.code() == sluice::Errc::invalid_argument ? exit_usage : exit_failure);
  } catch (const std::exception& error) {
    return complain(error.what(), exit_failure);
  }
}
