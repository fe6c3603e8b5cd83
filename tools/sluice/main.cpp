// The command line of `sluice`. Each subcommand is a settings struct and a function, in files of its own.
#include <fmt/core.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <memory>

#include "core/error.hpp"
#include "tools/sluice/capture.hpp"
#include "tools/sluice/doctor/doctor.hpp"
#include "tools/sluice/keygen.hpp"
#include "tools/sluice/meter.hpp"
#include "tools/sluice/perf/perf.hpp"
#include "tools/sluice/perf/protocol.hpp"
#include "tools/sluice/ping.hpp"
#include "tools/sluice/run.hpp"
#include "tools/sluice/status.hpp"
#include "tools/sluice/text.hpp"
#include "tools/sluice/top.hpp"

namespace sluice::tools {
namespace {

constexpr int exit_failure = 1;
constexpr int exit_usage = 2;

// Man pages and completion are made from the help, so a flag shows only its value's name.
class PlainHelp final : public CLI::Formatter {
 public:
  PlainHelp() { column_width(28); }

  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_type_size() == 0 || option->get_positional() ? "" : ' ' + option->get_option_text();
  }
};

template <class Value>
CLI::Option* add_option(CLI::App& command, const char* flag, const char* value_name, Value& value,
                        const char* help) {
  return command.add_option(flag, value, help)->option_text(value_name);
}

// CLI11's own Range lets "nan" through, and wraps a negative count.
CLI::Validator within(double least, double most) {
  return {[=](const std::string& text) {
            const double value = std::strtod(text.c_str(), nullptr);
            return !text.empty() && value >= least && value <= most
                       ? ""
                       : fmt::format("give a number from {} to {}", least, most);
          },
          ""};
}

constexpr double most_seconds = 1e6;
constexpr double most_count = 1e15;

void add_socket(CLI::App& command, std::string& socket) {
  add_option(command, "--socket", "PATH", socket,
             "The daemon's socket (SLUICE_SOCKET, or the configured one)");
}

void add_json(CLI::App& command, bool& json) { command.add_flag("--json", json, "Print one JSON object"); }

void add_perf(CLI::App& app) {
  struct Settings {
    bool listen = false;
    perf::ListenerSettings listener;
    perf::ClientSettings client;
  };
  const auto settings = std::make_shared<Settings>();
  perf::ClientSettings& client = settings->client;

  CLI::App& command = *app.add_subcommand("perf", "Measure latency, message rate or bandwidth to listeners");
  CLI::Option* listen = command.add_flag("--listen", settings->listen, "Serve clients until stopped");
  add_option(command, "--port", "PORT", settings->listener.port, "With --listen: the UDP port (7733)")
      ->check(within(1, 65535))
      ->needs(listen);
  CLI::Option* json =
      command.add_flag("--json", client.json, "Print each result as a JSON object, on one line");
  const auto text = [&](const char* flag, const char* name, std::optional<std::string>& value,
                        const char* help) {
    const auto keep = [&value](const std::string& given) { value = given; };  // even if it is empty
    return command.add_option_function<std::string>(flag, keep, help)->option_text(name);
  };
  for (CLI::Option* option : {
           command.add_option("host", client.hosts,
                              "The listeners, each as HOST[:PORT], to test all at once"),
           add_option(command, "--test", "{latency,rate,bandwidth,put,get,atomic}", client.test,
                      "What to measure"),
           text("--size", "BYTES", client.sizes,
                "A size such as 64K, or a sweep such as 8,1K..1M (8; 1M for bandwidth)"),
           add_option(command, "--window", "N", client.window,
                      "Messages in flight (4 MiB of them, from 2 to 1024)")
               ->check(within(1, perf::max_window)),
           add_option(command, "--seconds", "SECONDS", client.seconds, "How long to send, at each size (2)"),
           add_option(command, "--streams", "N", client.streams,
                      "Streams to each host, each with a thread (1)")
               ->check(within(1, 256)),
           command.add_flag("--both", client.both, "Send in both directions at once"),
           command.add_flag("--in-turn", client.in_turn,
                            "Test one host after another, each with the whole link"),
           text("--load", "RATE", client.load,
                "Offer each host this much, such as 100K messages a second or 5Gbit"),
           command.add_flag("--verify", client.verify, "Check every byte of every message"),
           command.add_flag("--ordinary-memory", client.ordinary_memory, "Use heap buffers at both ends"),
           text("--line-rate", "RATE", client.line_rate,
                "The link's speed, such as 100Gbit (what the devices say)"),
           text("--min-rate", "RATE", client.min_rate,
                "Fail below this, such as 90%, 20Gbit or 5M messages a second"),
           add_option(command, "--max-p50", "US", client.max_p50_us, "Fail above this median latency")
               ->check(within(0, most_count)),
           add_option(command, "--max-p999", "US", client.max_p999_us, "Fail above this 99.9th percentile")
               ->check(within(0, most_count)),
           add_option(command, "--max-resent", "PERCENT", client.max_resent_percent,
                      "Fail if more of the frames are sent again")
               ->check(within(0, 100)),
           command.add_flag("--progress", client.progress,
                            "Print each second's rate on standard error (at a terminal)"),
           json,
           command.add_flag("--csv", client.csv, "Print a header, and each result as a row")->excludes(json),
       }) {
    option->excludes(listen);
  }
  command.callback([settings] {
    if (settings->listen) return perf::run_listener(settings->listener, engine_meter);
    if (settings->client.hosts.empty()) throw CLI::RequiredError("HOST[:PORT] or --listen");
    if (settings->client.test.empty()) throw CLI::RequiredError(fmt::format("--test {}", perf::test_names));
    if (isatty(STDERR_FILENO) != 0) settings->client.progress = true;
    perf::run_client(settings->client, engine_meter);
  });
}

void add_status(CLI::App& app) {
  const auto settings = std::make_shared<StatusSettings>();
  CLI::App& command = *app.add_subcommand("status", "Show the daemon's rails, clients and counters");
  add_socket(command, settings->socket);
  add_json(command, settings->json);
  command.callback([settings] { print_status(*settings); });
}

void add_top(CLI::App& app) {
  const auto settings = std::make_shared<TopSettings>();
  CLI::App& command = *app.add_subcommand("top", "Watch the daemon's rates by rail, core, peer and client");
  add_socket(command, settings->socket);
  add_option(command, "--interval", "SECONDS", settings->interval, "Time between screens (1)")
      ->check(within(0.1, most_seconds));
  add_option(command, "--count", "N", settings->count, "Stop after this many screens")
      ->check(within(1, most_count));
  add_option(command, "--rows", "N", settings->rows, "The most peers, and clients, to show (10)")
      ->check(within(1, most_count));
  command.callback([settings] { run_top(*settings); });
}

void add_ping(CLI::App& app) {
  const auto settings = std::make_shared<PingSettings>();
  CLI::App& command = *app.add_subcommand("ping", "See whether another host's daemon or listener answers");
  command.add_option("host", settings->host, "The other end, as HOST[:PORT]")->required();
  add_option(command, "--count", "N", settings->count, "Probes to send; 0 is until stopped (4)")
      ->check(within(0, most_count));
  add_option(command, "--interval", "SECONDS", settings->interval, "Time between probes (0.25)")
      ->check(within(0, most_seconds));
  add_option(command, "--timeout", "SECONDS", settings->timeout, "How long to wait for each answer (1)")
      ->check(within(0.01, most_seconds));
  add_json(command, settings->json);
  command.callback([settings] { run_ping(*settings); });
}

void add_doctor(CLI::App& app) {
  const auto settings = std::make_shared<doctor::Settings>();
  CLI::App& command =
      *app.add_subcommand("doctor", "Check this host's devices and settings, and suggest fixes");
  add_socket(command, settings->socket);
  add_json(command, settings->json);
  command.callback([settings] { doctor::run(*settings); });
}

void add_capture(CLI::App& app) {
  const auto settings = std::make_shared<CaptureSettings>();
  CLI::App& command = *app.add_subcommand("capture", "Record the daemon's frames for Wireshark, as root");
  command.add_option("file", settings->file, "The pcapng file to write, or - for standard output")
      ->required();
  add_socket(command, settings->socket);
  add_option(command, "--peer", "HOST", settings->peer, "Only the frames to and from this host");
  add_option(command, "--count", "N", settings->count, "Stop after this many frames")
      ->check(within(1, most_count));
  add_option(command, "--seconds", "SECONDS", settings->seconds, "Stop after this long")
      ->check(within(0.001, most_seconds));
  add_option(command, "--snap-length", "BYTES", settings->snap_length, "Keep only the start of each frame")
      ->check(within(1, 65535));
  command.callback([settings] { run_capture(*settings); });
}

void add_keygen(CLI::App& app) {
  const auto settings = std::make_shared<KeygenSettings>();
  CLI::App& command =
      *app.add_subcommand("keygen", "Make or rotate the key file that encrypts a cluster's traffic");
  command.add_option("file", settings->file,
                     "The key file; a new one goes to standard output if none is named");
  CLI::Option* rotate = command.add_flag("--rotate", settings->rotate,
                                         "Move the file on to its next key; then copy it to every node");
  command.add_flag("--show", settings->show, "Check the file, and print its generation and fingerprint")
      ->excludes(rotate);
  command.callback([settings] { run_keygen(*settings); });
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

int complain(const std::string& line, int exit_code) {
  std::fputs(("sluice: " + printable(line) + '\n').c_str(), stderr);
  return exit_code;
}

int dispatch(int argc, char** argv) {
  CLI::App app("Sluice, a message data plane for compute clusters", "sluice");
  app.set_version_flag("--version", SLUICE_VERSION);
  app.require_subcommand(0, 1);
  app.formatter(std::make_shared<PlainHelp>());
  add_perf(app);
  add_status(app);
  add_top(app);
  add_ping(app);
  add_doctor(app);
  add_capture(app);
  add_keygen(app);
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
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) fail_system("write to standard output");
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
