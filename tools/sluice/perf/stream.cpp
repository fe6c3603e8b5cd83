#include "tools/sluice/perf/stream.hpp"

#include <fmt/core.h>

#include "tools/sluice/perf/access.hpp"
#include "tools/sluice/perf/cost.hpp"
#include "tools/sluice/perf/messages.hpp"
#include "tools/sluice/perf/stop.hpp"

namespace sluice::perf {
namespace {

Peer find_listener(Endpoint& endpoint, const std::string& host) {
  try {
    return endpoint.resolve(fmt::format("{}/{}", host, service_name));
  } catch (const Error& error) {
    if (error.code() != Errc::name_not_found && error.code() != Errc::peer_unreachable) throw;
    throw Error(error.code(), fmt::format("found no listener at {}: {}; start `sluice perf --listen` there",
                                          host, describe(error.code())));
  }
}

// Returns the endpoint that will serve the plan, once it is ready.
Peer agree(Endpoint& endpoint, Peer listener, const Plan& plan) {
  send_small(endpoint, listener, plan_tag, bytes_of(plan));
  std::string text(max_verdict_size, '\0');
  Status answer = await(endpoint.receive(listener, verdict_or_redirect, text));
  if (answer.tag == redirect_tag) {
    endpoint.disconnect(listener);
    listener = endpoint.connect(Address::from_bytes(std::as_bytes(std::span(text).first(answer.size))));
    send_small(endpoint, listener, plan_tag, {});
    try {
      answer = await(endpoint.receive(listener, verdict_tag, text));
    } catch (const Error& error) {
      if (error.code() != Errc::peer_unreachable) throw;
      throw Error(error.code(),
                  "a further stream's UDP port does not answer; open the listener's SLUICE_PORTS, or run "
                  "sluiced there");
    }
  }
  if (answer.size != 0)
    throw Error(Errc::peer_refused, "the listener refused: " + text.substr(0, answer.size));
  return listener;
}

// The client's end of a stream that flows towards it.
class ReverseTrial {
 public:
  ReverseTrial(const Link& link, const Plan& plan) : service_(link, plan) {}
  void run(Course& course) { course.messages = service_.run(course).messages; }

 private:
  Service service_;
};

template <class AnyTrial>
void measure(Stream& stream, const Meter& meter, const std::function<void()>& await_others) {
  Endpoint& endpoint = stream.endpoint;
  const Peer found = find_listener(endpoint, stream.host);
  StopSignal::watch();
  const Link link{endpoint, agree(endpoint, found, stream.plan)};
  AnyTrial trial(link, stream.plan);
  Request cost = endpoint.receive(link.peer, cost_tag, bytes_of(stream.listeners_cost));
  stream.driver = endpoint.carrier(link.peer);
  CostWatch watch(meter, endpoint, stream.host);

  await_others();
  watch.restart_clock();
  stream.course.begin(stream.plan);
  trial.run(stream.course);
  stream.course.finish = Clock::now();

  stream.own_cost = watch.read();
  await(std::move(cost));
  if (stream.driver != "shm" && stream.driver != "loopback")
    stream.line = Line(stream.own_cost.rails, stream.listeners_cost.rails, meter);
  if (stream.plan.reverse != 0) stream.course.errors = stream.listeners_cost.errors;
}

}  // namespace

void Stream::run(std::latch& ready, const Meter& meter) noexcept {
  bool counted = false;
  const auto await_others = [&] {
    counted = true;
    ready.arrive_and_wait();
  };
  try {
    if (plan.access != Access::none) {
      measure<AccessTrial>(*this, meter, await_others);
    } else {
      (plan.reverse != 0 ? measure<ReverseTrial> : measure<Trial>)(*this, meter, await_others);
    }
  } catch (const Error& error) {
    failure = error;
  } catch (const std::exception& error) {
    failure = Error(Errc::system_failure, error.what());
  }
  if (!counted) ready.count_down();
}

}  // namespace sluice::perf
