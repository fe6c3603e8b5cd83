#include "mgmt/daemon.hpp"

#include <poll.h>
#include <pthread.h>
#include <sys/signalfd.h>

#include <csignal>
#include <thread>

#include "core/error.hpp"
#include "core/log.hpp"
#include "dataplane/handshaker.hpp"
#include "hw/rails.hpp"
#include "mgmt/exporter.hpp"
#include "mgmt/reception.hpp"
#include "mgmt/socket_file.hpp"
#include "node/poller.hpp"

namespace sluice::mgmt {
namespace {

constexpr std::chrono::milliseconds retry_interval{1};
constexpr std::size_t reports_per_turn = 256;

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

std::vector<hw::Driver*> pointers_to(const hw::Rails& rails) {
  std::vector<hw::Driver*> drivers;
  for (const auto& rail : rails) drivers.push_back(rail.get());
  return drivers;
}

class Daemon {
 public:
  explicit Daemon(const Settings& settings)
      : settings_(settings),
        socket_(settings.socket),
        rails_(hw::open_rails(settings.rails, {settings.port, settings.port})),
        placement_(hw::place_threads(settings.cores, rails_.front()->info().numa_node)),
        config_{
            .incarnation = Incarnation{random_id()}, .seed = random_secret(), .timeout = settings.timeout},
        poller_(config_, pointers_to(rails_), !settings.cores.empty()),
        handshaker_(config_, pointers_to(rails_)),
        readings_(poller_, pointers_to(rails_), counters_),
        status_{settings, readings_, placement_.polling},
        reception_(socket_.socket(), poller_.orders(), status_, counters_) {}

  void run(const Fd& stop_signal);

 private:
  void announce() const;
  void manage(const Fd& stop_signal) noexcept;
  bool receiving();
  Instant next_deadline(Instant now);
  bool await(const Fd& stop_signal, Duration longest);
  bool take_reports(Instant now);

  void handle(const dataplane::Question& question, Instant now) { handshaker_.handle(question, now); }
  void handle(const node::report::Drained& /*report*/, Instant /*now*/) { drained_ = true; }
  void handle(const auto& report, Instant /*now*/) { reception_.handle(report); }

  const Settings& settings_;
  SocketFile socket_;
  hw::Rails rails_;
  hw::Placement placement_;
  dataplane::EngineConfig config_;
  node::Poller poller_;
  dataplane::Handshaker handshaker_;
  ClientCounters counters_;
  Readings readings_;
  StatusPage status_;
  Reception reception_;
  bool stopping_ = false;
  bool drained_ = false;
};

// A thread starts on its maker's core, so this one goes to each core in turn.
void Daemon::run(const Fd& stop_signal) {
  const hw::Core management = placement_.management.value_or(placement_.polling);
  hw::pin_this_thread(management);
  std::optional<Exporter> exporter;
  if (settings_.metrics) exporter.emplace(*settings_.metrics, readings_);

  hw::pin_this_thread(placement_.polling);
  std::thread polling([this] { poller_.run(); });
  pthread_setname_np(polling.native_handle(), "sluiced-poll");
  hw::pin_this_thread(management);

  announce();
  if (exporter) exporter->begin();
  manage(stop_signal);
  polling.join();
}

// The log is quiet until now, so that a start that fails says one line.
void Daemon::announce() const {
  log::set_default_level(log::Level::info);
  for (const RailReadings& rail : readings_.rails) {
    log::info("rail {} is at {}, can hold {} KiB of arriving frames, and has fragments on {}", rail.name,
              to_string(rail.info->address), rail.info->receive_bytes >> 10,
              rail.info->hugepages ? "hugepages" : "ordinary pages");
  }
  log::info("ready: socket {}, metrics {}, polling on core {}", settings_.socket,
            settings_.metrics ? to_string(*settings_.metrics) : "off", placement_.polling);
}

void Daemon::manage(const Fd& stop_signal) noexcept {
  node::Mailbox<node::Order>& orders = poller_.orders();
  while (!drained_) {
    const Instant now = Clock::now();
    if (receiving()) reception_.serve(now);
    const bool more = !orders.backed_up() && take_reports(now);
    if (handshaker_.next_deadline() <= now) handshaker_.expire(now);
    for (const dataplane::Decision& decision : handshaker_.decisions()) orders.post(decision);
    handshaker_.decisions().clear();
    orders.flush();
    if (!drained_ && await(stop_signal, more ? Duration{} : next_deadline(now) - now)) {
      log::info("stopping");
      stopping_ = true;
      orders.post(node::order::Drain{});
    }
  }
  orders.post(node::order::Exit{});
  for (orders.flush(); !orders.flushed(); orders.flush()) std::this_thread::sleep_for(retry_interval);
}

// Nothing new is taken on while the polling thread is behind.
bool Daemon::receiving() { return !stopping_ && !poller_.orders().backed_up() && !reception_.busy(); }

Instant Daemon::next_deadline(Instant now) {
  return std::min({handshaker_.next_deadline(), receiving() ? reception_.next_deadline() : never,
                   poller_.orders().flushed() ? never : now + retry_interval});
}

// True once, at the signal to stop.
bool Daemon::await(const Fd& stop_signal, Duration longest) {
  std::array<pollfd, 3> waits{
      {{stopping_ ? -1 : stop_signal.get(), POLLIN, 0},
       {poller_.orders().backed_up() ? -1 : poller_.reports().descriptor(), POLLIN, 0},
       {receiving() ? reception_.descriptor() : -1, POLLIN, 0}}};
  const timespec limit = to_timespec(longest);
  return ppoll(waits.data(), waits.size(), &limit, nullptr) > 0 && waits[0].revents != 0;
}

// True if there may be more.
bool Daemon::take_reports(Instant now) {
  poller_.reports().reset();
  for (std::size_t count = 0; count < reports_per_turn; ++count) {
    const std::optional<node::Report> next = poller_.reports().take();
    if (!next) return false;
    std::visit([&](const auto& report) { handle(report, now); }, *next);
  }
  return true;
}

}  // namespace

void run_daemon(const Settings& settings) {
  const Fd stop_signal = catch_stop_signals();
  ipc::enable_ring_barriers();
  Daemon(settings).run(stop_signal);
}

}  // namespace sluice::mgmt
