// The listener. It serves a client on its own endpoint when that is free, and sends any other to a thread
// with an endpoint of its own.
#include <fmt/core.h>

#include <cstdio>
#include <deque>
#include <future>
#include <list>

#include "tools/sluice/perf/access.hpp"
#include "tools/sluice/perf/cost.hpp"
#include "tools/sluice/perf/messages.hpp"
#include "tools/sluice/perf/perf.hpp"
#include "tools/sluice/perf/stop.hpp"

namespace sluice::perf {
namespace {

constexpr std::size_t most_workers = 256;
constexpr std::chrono::seconds worker_patience{30};

void announce(const std::string& line) {
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

// The listener's end of a stream that flows towards the client.
class ReverseService {
 public:
  ReverseService(const Link& link, const Plan& plan) : link_(link), plan_(plan), trial_(link, plan) {}

  Tally run(Course& course) {
    send_small(link_.endpoint, link_.peer, verdict_tag, {});
    await(link_.endpoint.receive(link_.peer, verdict_tag, {}), link_.chore);
    course.begin(plan_);
    trial_.run(course);
    return {.messages = course.messages, .errors = course.errors};
  }

 private:
  const Link& link_;
  const Plan& plan_;
  Trial trial_;
};

// If even this cannot be sent, the client still sees us depart.
void dismiss(Endpoint& endpoint, Peer client, std::string_view reason) {
  announce(fmt::format("dropped a client: {}", reason));
  static_cast<void>(endpoint.try_send(client, verdict_tag, reason.substr(0, max_verdict_size)));
  endpoint.disconnect(client);
}

// Only the loss of our own daemon is more than that client's trouble.
template <class AnyService>
void serve_with(const Link& link, const Plan& plan, const Meter& meter) {
  try {
    AnyService service(link, plan);
    Course course;
    announce("serving a client");
    const CostWatch watch(meter, link.endpoint, {});
    const Tally tally = service.run(course);
    Cost cost = watch.read();
    cost.errors = tally.errors;
    send_small(link.endpoint, link.peer, cost_tag, bytes_of(cost));
    announce(fmt::format("{} {} {} of {} bytes, {} wrong", plan.reverse != 0 ? "sent" : "received",
                         tally.messages, plan.access == Access::none ? "messages" : "operations", plan.size,
                         tally.errors));
  } catch (const Error& error) {
    if (error.code() == Errc::daemon_lost) throw;
    dismiss(link.endpoint, link.peer, error.what());
  }
}

void serve(const Link& link, const Plan& plan, const Meter& meter) {
  if (plan.access != Access::none) return serve_with<AccessService>(link, plan, meter);
  plan.reverse != 0 ? serve_with<ReverseService>(link, plan, meter) : serve_with<Service>(link, plan, meter);
}

void work(Endpoint endpoint, const Plan& plan, const Meter& meter) try {
  const Status greeting = await(endpoint.receive(any_peer, plan_tag, {}, after(worker_patience)));
  serve({endpoint, greeting.peer}, plan, meter);
} catch (const Error& error) {
  announce(fmt::format("dropped a client: {}", error.what()));
}

class Desk {
 public:
  Desk(Endpoint& endpoint, const Meter& meter) : endpoint_(endpoint), meter_(meter) { expect_plan(); }

  void run() {
    std::array<Completion, 16> departures;
    while (!StopSignal::raised()) {
      while (endpoint_.poll(departures) != 0) {
      }
      const std::optional<Visit> visit = waiting_.empty() ? next_visit(after(nap)) : waiting_.front();
      if (!waiting_.empty()) waiting_.pop_front();
      if (visit) serve({endpoint_, visit->client, [this] { attend(); }}, visit->plan, meter_);
    }
  }

 private:
  struct Visit {
    Peer client;
    Plan plan;
  };

  struct Worker {
    std::uint64_t bytes;
    std::future<void> done;
  };

  void expect_plan() { arrival_ = endpoint_.receive(any_peer, plan_tag, bytes_of(plan_)); }

  std::optional<Visit> next_visit(Deadline limit) {
    const std::optional<Status> status = arrival_.wait_until(limit);
    if (!status) return std::nullopt;
    if (status->error == Errc::daemon_lost) lost(status->error);
    const Visit visit{status->peer,
                      status->ok() && status->size == sizeof plan_ ? plan_ : Plan{.version = 0}};
    expect_plan();
    try {
      check_plan(visit.plan);
      return visit;
    } catch (const Error& error) {
      dismiss(endpoint_, visit.client, error.what());
      return std::nullopt;
    }
  }

  // For those who come in the middle of a test.
  void attend() {
    const std::optional<Visit> visit = next_visit(Deadline::min());
    if (!visit) return;
    try {
      redirect(*visit);
    } catch (const Error& error) {
      if (visit->plan.in_company == 0) return waiting_.push_back(*visit);
      dismiss(endpoint_, visit->client, error.what());
    }
  }

  void redirect(const Visit& visit) {
    workers_.remove_if(
        [](const Worker& one) { return one.done.wait_for(Seconds{}) == std::future_status::ready; });
    const std::uint64_t bytes = visit.plan.size * visit.plan.window;
    std::uint64_t all_bytes = bytes;
    for (const Worker& worker : workers_) all_bytes += worker.bytes;
    if (workers_.size() == most_workers || all_bytes > max_bytes_in_flight) {
      refuse("it has no room for another stream; use fewer or smaller ones");
    }
    const bool attached = endpoint_.statistics().attached;
    if (!attached && endpoint_.carrier(visit.client) == "dpdk") {
      refuse("its embedded dpdk rail serves one stream; run it behind a daemon");
    }
    Endpoint other;
    if (other.statistics().attached != attached)
      refuse("its --port serves one stream; set SLUICE_RAILS for it");
    send_small(endpoint_, visit.client, redirect_tag, other.address().bytes());
    endpoint_.disconnect(visit.client);
    workers_.push_back(
        {bytes, std::async(std::launch::async, work, std::move(other), visit.plan, std::cref(meter_))});
  }

  Endpoint& endpoint_;
  const Meter& meter_;
  Plan plan_;
  Request arrival_;
  std::deque<Visit> waiting_;
  std::list<Worker> workers_;
};

}  // namespace

void run_listener(const ListenerSettings& settings, const Meter& meter) {
  StopSignal::watch();
  Endpoint endpoint({.port = settings.port.value_or(default_port)});
  const bool attached = endpoint.statistics().attached;
  if (attached && settings.port) refuse("behind a daemon the port is the daemon's; leave out --port");
  endpoint.publish(service_name);
  announce(attached ? "listening through the daemon"
                    : fmt::format("listening on port {}", settings.port.value_or(default_port)));
  Desk(endpoint, meter).run();
}

}  // namespace sluice::perf
