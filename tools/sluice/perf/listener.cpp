// The listener: serves one client after another.
#include <fmt/core.h>

#include <cstdio>

#include "tools/sluice/perf/access.hpp"
#include "tools/sluice/perf/exchange.hpp"
#include "tools/sluice/perf/perf.hpp"
#include "tools/sluice/perf/stop.hpp"

namespace sluice::perf {
namespace {

// Receives one client's messages. Large ones may complete in any order, but they match in the order
// posted, so each receive's context holds the sequence number that it will get, beside its slot.
class Service {
 public:
  // An echo has a second slot, so that a receive is always posted while the first is being sent back.
  Service(Endpoint& endpoint, Peer client, const Plan& plan)
      : echo_(plan.echo != 0),
        slots_(echo_ ? 2 : plan.window),
        messages_per_tally_((plan.window + tallies_per_window - 1) / tallies_per_window),
        exchange_(endpoint, client, plan, slots_) {}

  Tally run() {
    for (std::size_t slot = 0; slot < slots_; ++slot) expect(slot);
    exchange_.send(verdict_tag, {});
    while (tally_.messages < end_ || echoes_in_flight_ != 0) {
      exchange_.poll([this](const Completion& completion) {
        completed(completion);
        return true;
      });
      if (!echo_ && tally_.messages - told_ >= messages_per_tally_) tell();
    }
    tally_.last = 1;
    tell();
    return tally_;
  }

 private:
  void expect(std::size_t slot) {
    exchange_.post_receive(context_of(next_sequence_++, slot), data_, exchange_.slot(slot));
  }

  void completed(const Completion& completion) {
    const auto [sequence, slot] = parts_of(completion.context);
    const Buffer& message = exchange_.slot(slot);
    if (completion.kind == Completion::Kind::send) {
      --echoes_in_flight_;
    } else if (completion.status.immediate) [[unlikely]] {
      end_ = sequence;
    } else {
      ++tally_.messages;
      if (!exchange_.intact(sequence, message, completion.status)) ++tally_.errors;
      if (echo_ && !send_back(completion.context, message)) return;
    }
    expect(slot);
  }

  // Whether the slot is free again.
  bool send_back(Context context, const Buffer& message) {
    if (exchange_.small()) {
      exchange_.send(data_tag, message);
      return true;
    }
    exchange_.post_send(context, message);
    ++echoes_in_flight_;
    return false;
  }

  void tell() {
    exchange_.send(tally_tag, bytes_of(tally_));
    told_ = tally_.messages;
  }

  Filter data_ = data_tag;
  bool echo_;
  std::size_t slots_;
  std::uint64_t messages_per_tally_;
  Exchange exchange_;
  Tally tally_;
  std::uint64_t told_ = 0;
  std::uint64_t next_sequence_ = 0;
  std::uint64_t end_ = UINT64_MAX;  // how many messages came before the end mark
  std::size_t echoes_in_flight_ = 0;
};

void announce(const std::string& line) {
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

// Nothing once told to stop.
std::optional<Status> await_plan(Endpoint& endpoint, Plan& plan) {
  Request request = endpoint.receive(any_peer, plan_tag, bytes_of(plan));
  std::array<Completion, 16> departures;
  while (!StopSignal::raised()) {
    while (endpoint.poll(departures) != 0) {
    }
    if (auto status = request.wait_until(after(nap))) return status;
  }
  return std::nullopt;
}

// Only the loss of our own daemon is more than that client's trouble.
template <class AnyService>
void serve(Endpoint& endpoint, const Plan& plan, const Status& arrival) {
  std::optional<AnyService> service;
  try {
    if (!arrival.ok() && arrival.error != Errc::truncated) lost(arrival.error);
    check_plan(arrival.size == sizeof plan ? plan : Plan{.version = 0});
    service.emplace(endpoint, arrival.peer, plan);
    announce("serving a client");
    const Tally tally = service->run();
    announce(fmt::format("received {} {} of {} bytes, {} wrong", tally.messages,
                         plan.access == Access::none ? "messages" : "operations", plan.size, tally.errors));
  } catch (const Error& error) {
    if (error.code() == Errc::daemon_lost) throw;
    announce(fmt::format("dropped a client: {}", error.what()));
    if (service) return;
    // If even this cannot be sent, the client still sees us depart.
    const std::string_view reason = std::string_view(error.what()).substr(0, max_verdict_size);
    static_cast<void>(endpoint.try_send(arrival.peer, verdict_tag, reason));
    endpoint.disconnect(arrival.peer);
  }
}

}  // namespace

void run_listener(const ListenerSettings& settings) {
  StopSignal::watch();
  Endpoint endpoint({.port = settings.port.value_or(default_port)});
  const bool attached = endpoint.statistics().attached;
  if (attached && settings.port) {
    throw Error(Errc::invalid_argument, "behind a daemon the port is the daemon's; leave out --port");
  }
  endpoint.publish(service_name);
  announce(attached ? "listening through the daemon"
                    : fmt::format("listening on port {}", settings.port.value_or(default_port)));
  Plan plan;
  while (const std::optional<Status> arrival = await_plan(endpoint, plan)) {
    (plan.access == Access::none ? serve<Service> : serve<AccessService>)(endpoint, plan, *arrival);
  }
}

}  // namespace sluice::perf
