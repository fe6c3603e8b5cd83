#include "mgmt/daemon.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <pthread.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>

#include <csignal>

#include "core/error.hpp"
#include "core/log.hpp"
#include "core/overloaded.hpp"
#include "hw/rails.hpp"
#include "mgmt/exporter.hpp"
#include "mgmt/reception.hpp"
#include "mgmt/socket_file.hpp"

namespace sluice::mgmt {
namespace {

// Before any other thread starts, so that all of them inherit the mask.
Fd catch_stop_signals() {
  std::signal(SIGPIPE, SIG_IGN);  // a log whose reader has gone must not end the daemon
  sigset_t signals{};
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  Fd fd(signalfd(-1, &signals, SFD_CLOEXEC));
  if (!fd) fail_system("catch signals");
  return fd;
}

std::vector<hw::Queues> open_rails(const Settings& settings) {
  const hw::RailRequest request{.ports = {settings.port, settings.port},
                                .queues = static_cast<std::uint16_t>(settings.engines()),
                                .queue_byte = offsetof(dataplane::FrameHeader, engine)};
  std::vector<hw::Queues> rails;
  if (settings.rails.empty()) rails.push_back(hw::open_best_rail(request));
  for (const std::string& spec : settings.rails) rails.push_back(hw::open_queues(spec, request));
  return rails;
}

class Daemon {
 public:
  explicit Daemon(const Settings& settings);

  void run(const Fd& stop_signal);

 private:
  void announce() const;
  void manage(const Fd& stop_signal) noexcept;
  void hear(const node::Report& report);
  [[nodiscard]] bool receiving() const;
  bool await(const Fd& stop_signal, Duration longest);

  const Settings& settings_;
  SocketFile socket_;
  Accounts accounts_;
  hw::Placement placement_;
  Capture capture_;
  std::optional<Crew> crew_;
  std::optional<Readings> readings_;
  std::optional<StatusPage> status_;
  std::optional<Reception> reception_;
  bool stopping_ = false;
  std::size_t drained_ = 0;  // polling threads
};

Daemon::Daemon(const Settings& settings)
    : settings_(settings),
      socket_(settings.socket, settings.access),
      accounts_(settings.limits, settings.engines()) {
  std::vector<hw::Queues> rails = open_rails(settings);
  for (hw::Queues& queues : rails) {
    for (auto& queue : queues) queue = capture_.tap(std::move(queue));
  }
  placement_ = hw::place_threads(settings.cores, rails.front().front()->info().numa_node);
  std::vector<Crew::Post> posts;
  for (const hw::Core cpu : placement_.pollers) {
    posts.push_back({cpu,
                     {.incarnation = Incarnation{random_id()},
                      .seed = random_secret(),
                      .index = static_cast<EngineIndex>(posts.size()),
                      .timeout = settings.timeout}});
  }
  crew_.emplace(std::move(rails), posts, !settings.cores.empty());
  readings_.emplace(*crew_, accounts_);
  status_.emplace(StatusPage{settings, *readings_, placement_.pollers});
  reception_.emplace(socket_.socket(), *crew_, accounts_, capture_, *status_);
  accounts_.budget_descriptors(posts.size() * crew_->rails().size());
  if (const std::optional<User> user = settings.user ? settings.user : default_user()) {
    become(*user, std::ranges::any_of(crew_->rails(), [](const hw::Queues& queues) {
      return queues.front()->bound_sockets().empty();
    }));
  }
}

void Daemon::run(const Fd& stop_signal) {
  hw::pin_this_thread(placement_.management.value_or(placement_.polling));
  std::optional<Exporter> exporter;
  if (settings_.metrics) exporter.emplace(*settings_.metrics, *readings_);
  crew_->start();
  announce();
  if (exporter) exporter->begin();
  sd_notify(0, "READY=1");
  manage(stop_signal);
  crew_->stop();
}

// The log is quiet until now, so that a start that fails says one line.
void Daemon::announce() const {
  log::set_default_level(log::Level::info);
  if (settings_.rails.empty()) log::info("no rail was named, so chose {}", readings_->rails.front().name);
  for (const RailReadings& rail : readings_->rails) {
    log::info("rail {} is at {}, can hold {} KiB of arriving frames, and has fragments on {}", rail.name,
              to_string(rail.info->address), rail.info->receive_bytes >> 10,
              rail.info->hugepages ? "hugepages" : "ordinary pages");
  }
  if (geteuid() == 0 && !settings_.user) log::info("staying root, as there is no user `sluice`; see --user");
  log::info("ready: socket {}, metrics {}, polling on core {}", settings_.socket,
            settings_.metrics ? to_string(*settings_.metrics) : "off", fmt::join(placement_.pollers, ","));
}

void Daemon::manage(const Fd& stop_signal) noexcept {
  const Crew::Listener listener = [this](const node::Report& report) { hear(report); };
  while (true) {
    const Instant now = Clock::now();
    if (receiving()) reception_->serve(now);
    Instant until = crew_->exchange(now, listener);
    if (drained_ == settings_.engines()) return;
    if (receiving()) until = std::min(until, reception_->next_deadline());
    if (await(stop_signal, until - now)) {
      log::info("stopping");
      sd_notify(0, "STOPPING=1");
      stopping_ = true;
      for (std::size_t index = 0; index < settings_.engines(); ++index) {
        crew_->post(static_cast<EngineIndex>(index), node::order::Drain{});
      }
    }
  }
}

void Daemon::hear(const node::Report& report) {
  std::visit(Overloaded{[](const dataplane::Question&) {},  // the crew keeps those
                        [&](const node::report::Drained&) { ++drained_; },
                        [&](const auto& about_a_client) { reception_->handle(about_a_client); }},
             report);
}

// Nothing new is taken on while a polling thread is behind.
bool Daemon::receiving() const { return !stopping_ && !crew_->backed_up() && !reception_->busy(); }

// True once, at the signal to stop.
bool Daemon::await(const Fd& stop_signal, Duration longest) {
  std::vector<pollfd> waits{{stopping_ ? -1 : stop_signal.get(), POLLIN, 0},
                            {receiving() ? reception_->descriptor() : -1, POLLIN, 0}};
  crew_->add_waits(waits);
  const timespec limit = to_timespec(longest);
  return ppoll(waits.data(), waits.size(), &limit, nullptr) > 0 && waits[0].revents != 0;
}

}  // namespace

void run_daemon(const Settings& settings) {
  const Fd stop_signal = catch_stop_signals();
  ipc::enable_ring_barriers();
  Daemon(settings).run(stop_signal);
}

}  // namespace sluice::mgmt
