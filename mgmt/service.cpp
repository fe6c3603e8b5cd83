#include "mgmt/service.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <systemd/sd-daemon.h>

#include "core/log.hpp"
#include "core/overloaded.hpp"
#include "dataplane/crypto/key_file.hpp"

namespace sluice::mgmt {

Service::Service(const Settings& settings)
    : settings_(settings), accounts_(settings.limits, settings.engines()) {}

void Service::start_afresh() {
  socket_.emplace(settings_.socket, settings_.access);
  RailSet rails(settings_);
  settle_on(rails);
  assemble(rails.finish(), {});
  reception_.emplace(socket_->socket(), *crew_, accounts_, *capture_, *status_);
  accounts_.budget_descriptors(settings_.engines() * terms_.rails.size());
  drop_root();
  hw::pin_this_thread(placement_.management.value_or(placement_.polling));
  start_exporter();
  crew_->start();
  announce();
  if (exporter_) exporter_->begin();
}

void Service::settle_on(const RailSet& rails) {
  placement_ = hw::place_threads(settings_.cores, rails.numa_node());
  terms_ = {.wire_version = dataplane::wire_version,
            .rails = rails.specs(),
            .inherited = rails.inheritable(),
            .numa_node = rails.numa_node(),
            .port = settings_.port,
            .engines = settings_.engines()};
}

// The seeds are always new, so nothing that a predecessor drew is drawn again.
void Service::assemble(std::vector<hw::Queues> rails, std::span<const CoreImage> predecessors) {
  capture_.emplace();
  for (hw::Queues& queues : rails) {
    for (auto& queue : queues) queue = capture_->tap(std::move(queue));
  }
  std::vector<Crew::Post> posts;
  for (const hw::Core cpu : placement_.pollers) {
    const std::size_t index = posts.size();
    posts.push_back({cpu,
                     {.incarnation = index < predecessors.size() ? predecessors[index].incarnation
                                                                 : Incarnation{random_id()},
                      .seed = random_secret(),
                      .index = static_cast<EngineIndex>(index),
                      .timeout = settings_.timeout,
                      .keys = key_watch_.keys()}});
  }
  crew_.emplace(std::move(rails), posts, !settings_.cores.empty());
  readings_.emplace(*crew_, accounts_);
  status_.emplace(StatusPage{settings_, *readings_, placement_.pollers});
}

void Service::drop_root() const {
  if (const std::optional<User> user = settings_.user ? settings_.user : default_user()) {
    become(*user, !terms_.all_inherited());
  }
}

void Service::start_exporter() {
  if (settings_.metrics) exporter_.emplace(*settings_.metrics, *readings_);
}

// The log is quiet until now, so that a start that fails says one line.
void Service::announce() const {
  log::set_default_level(log::Level::info);
  if (settings_.rails.empty()) log::info("no rail was named, so chose {}", terms_.rails.front());
  for (const RailReadings& rail : readings_->rails) {
    log::info("rail {} is at {}, can hold {} KiB of arriving frames, and has fragments on {}", rail.name,
              to_string(rail.info->address), rail.info->receive_bytes >> 10,
              rail.info->hugepages ? "hugepages" : "ordinary pages");
  }
  if (key_watch_.keys()) log::info("encrypting with key {}", summary(key_watch_.keys()));
  if (geteuid() == 0 && !settings_.user) log::info("staying root, as there is no user `sluice`; see --user");
  log::info("ready: socket {}, metrics {}, polling on core {}", settings_.socket,
            settings_.metrics ? to_string(*settings_.metrics) : "off", fmt::join(placement_.pollers, ","));
  sd_notify(0, "READY=1");
}

void Service::run(const Fd& stop_signal) {
  while (!succeeded_) {
    const Instant now = Clock::now();
    if (receiving()) reception_->serve(now);
    if (ipc::UnixSocket caller = reception_->take_successor()) offer_terms(std::move(caller));
    if (now >= exporter_due_) retry_exporter(now);
    if (key_watch_.refresh(now)) {
      for (Crew::Member& member : crew_->members()) member.handshaker.rekey(key_watch_.keys());
    }
    Instant until = std::min({crew_->exchange(now, listener_), exporter_due_, key_watch_.next_deadline()});
    until = std::min(until, reception_->tend(now));
    if (drained_ == settings_.engines()) break;
    if (receiving()) until = std::min(until, reception_->next_deadline());
    if (successor_) until = std::min(until, successor_->deadline());
    await(stop_signal, until - now);
  }
}

void Service::hear(const node::Report& report) {
  std::visit(Overloaded{[](const dataplane::Question&) {},  // the crew keeps those
                        [&](const node::report::Drained&) { ++drained_; },
                        [&](const auto& about_a_client) { reception_->handle(about_a_client); }},
             report);
}

// Nothing new is taken on while a polling thread is behind.
bool Service::receiving() const { return !stopping_ && !crew_->backed_up() && !reception_->busy(); }

void Service::retry_exporter(Instant now) {
  constexpr int quick_tries = 500;
  try {
    start_exporter();
    if (exporter_) exporter_->begin();
    exporter_due_ = never;
    exporter_tries_ = 0;
  } catch (const Error& error) {
    if (++exporter_tries_ == quick_tries) log::warn("{}", error.what());
    exporter_due_ = now + std::chrono::milliseconds(exporter_tries_ < quick_tries ? 10 : 1000);
  }
}

void Service::await(const Fd& stop_signal, Duration longest) {
  std::vector<pollfd> waits{{stopping_ ? -1 : stop_signal.get(), POLLIN, 0},
                            {successor_ ? successor_->descriptor() : -1, POLLIN, 0},
                            {receiving() ? reception_->descriptor() : -1, POLLIN, 0}};
  crew_->add_waits(waits);
  const timespec limit = to_timespec(longest);
  ppoll(waits.data(), waits.size(), &limit, nullptr);
  if (waits[0].revents != 0) {
    stop();
  } else if (successor_ && (waits[1].revents != 0 || Clock::now() >= successor_->deadline())) {
    answer_successor();
  }
}

void Service::stop() {
  log::info("stopping");
  sd_notify(0, "STOPPING=1");
  stopping_ = true;
  successor_.reset();
  for (std::size_t index = 0; index < settings_.engines(); ++index) {
    crew_->post(static_cast<EngineIndex>(index), node::order::Drain{});
  }
}

}  // namespace sluice::mgmt
