// The client: runs one test against a listener.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "tools/sluice/perf/access.hpp"
#include "tools/sluice/perf/exchange.hpp"
#include "tools/sluice/perf/histogram.hpp"
#include "tools/sluice/perf/perf.hpp"
#include "tools/sluice/perf/result.hpp"
#include "tools/sluice/perf/stop.hpp"

namespace sluice::perf {
namespace {

using Clock = std::chrono::steady_clock;

class Trial {
 public:
  Trial(Endpoint& endpoint, Peer listener, const Plan& plan)
      : echo_(plan.echo != 0),
        window_(plan.window),
        exchange_(endpoint, listener, plan, plan.echo != 0 ? 2 : plan.window),
        free_slots_(plan.window) {
    std::iota(free_slots_.begin(), free_slots_.end(), 0);
    for (std::size_t index = 0; index < tallies_.size(); ++index) expect_tally(index);
  }

  std::optional<Latency> run(Deadline end) {
    if (echo_) return ping_pong(end);
    stream(end);
    return std::nullopt;
  }

  Latency ping_pong(Deadline end) {
    const Buffer ping = exchange_.slot(0);
    const Buffer pong = exchange_.slot(1);
    Histogram round_trips;
    Clock::time_point answered;
    do {
      const std::uint64_t sequence = sent_++;
      exchange_.prepare(sequence, ping);
      exchange_.post_receive({}, data_tag, pong);
      const Clock::time_point asked = Clock::now();
      const Status echo = round_trip(ping);
      answered = Clock::now();
      round_trips.record(answered - asked);
      if (!exchange_.intact(sequence, pong, echo)) ++wrong_echoes_;
    } while (answered < end);
    return {round_trips.percentile(0.5) / 2.0, round_trips.percentile(0.999) / 2.0};
  }

  void stream(Deadline end) {
    do {
      for (int turn = 0; turn < turns_between_clock_reads; ++turn) {
        const std::uint64_t limit = std::min(latest_.messages + window_, sent_ + messages_between_polls);
        exchange_.small() ? send_small_up_to(limit) : send_large_up_to(limit);
        collect();
      }
    } while (Clock::now() < end);
  }

  // Waits until the listener has had everything, and takes its count.
  void finish(Result& result) {
    exchange_.send(data_tag, {}, {.immediate = sent_});
    while (latest_.last == 0) collect();
    const std::uint64_t miscounted = std::max(sent_, latest_.messages) - std::min(sent_, latest_.messages);
    result.messages = latest_.messages;
    result.errors = latest_.errors + wrong_echoes_ + miscounted;
  }

 private:
  static constexpr int turns_between_clock_reads = 16;
  static constexpr std::uint64_t messages_between_polls = 1024;

  Status round_trip(ConstBuffer ping) {
    int pending = 1;
    if (exchange_.small()) {
      exchange_.send(data_tag, ping);
    } else {
      exchange_.post_send({}, ping);
      ++pending;
    }
    Status echo;
    while (pending != 0) {
      exchange_.poll([&](const Completion& completion) {
        if (completion.kind == Completion::Kind::receive) echo = completion.status;
        return --pending != 0;
      });
    }
    return echo;
  }

  // try_send frees its buffer at once, so one will do.
  void send_small_up_to(std::uint64_t limit) {
    const Buffer message = exchange_.slot(0);
    for (; sent_ < limit; ++sent_) {
      exchange_.prepare(sent_, message);
      if (!exchange_.try_send_first_slot()) return;
    }
  }

  void send_large_up_to(std::uint64_t limit) {
    for (; sent_ < limit && !free_slots_.empty(); ++sent_) {
      const Buffer message = exchange_.slot(free_slots_.back());
      exchange_.prepare(sent_, message);
      exchange_.post_send(Context{free_slots_.back()}, message);
      free_slots_.pop_back();
    }
  }

  // The listener departs after its last tally, which fails the receives that are still posted.
  void collect() {
    exchange_.poll([this](const Completion& completion) {
      const auto index = static_cast<std::size_t>(completion.context);
      if (completion.kind == Completion::Kind::send) {
        free_slots_.push_back(index);
      } else {
        latest_ = tallies_[index];
        expect_tally(index);
      }
      return latest_.last == 0;
    });
  }

  void expect_tally(std::size_t index) {
    exchange_.post_receive(Context{index}, tally_tag, bytes_of(tallies_[index]));
  }

  bool echo_;
  std::uint64_t window_;
  std::array<Tally, tallies_per_window + 1> tallies_;  // as many as can be on their way
  Exchange exchange_;
  std::vector<std::size_t> free_slots_;
  Tally latest_;
  std::uint64_t sent_ = 0;
  std::uint64_t wrong_echoes_ = 0;
};

Peer find_listener(Endpoint& endpoint, const std::string& host) {
  try {
    return endpoint.resolve(fmt::format("{}/{}", host, service_name));
  } catch (const Error& error) {
    if (error.code() != Errc::name_not_found && error.code() != Errc::peer_unreachable) throw;
    throw Error(error.code(), fmt::format("found no listener at {}: {}; start `sluice perf --listen` there",
                                          host, describe(error.code())));
  }
}

// Waits for as long as the listener is busy with other clients.
void agree(Endpoint& endpoint, Peer listener, const Plan& plan) {
  std::string reason(max_verdict_size, '\0');
  Request verdict = endpoint.receive(listener, verdict_tag, reason);
  send_small(endpoint, listener, plan_tag, bytes_of(plan));
  while (!verdict.wait_until(after(nap))) StopSignal::heed();
  const Status status = verdict.wait();
  if (!status.ok()) lost(status.error);
  reason.resize(status.size);
  if (!reason.empty()) throw Error(Errc::peer_refused, "the listener refused: " + reason);
}

template <class AnyTrial>
Result measure(const ClientSettings& settings, const Plan& plan) {
  Endpoint endpoint;
  const Peer listener = find_listener(endpoint, settings.host);
  StopSignal::watch();
  AnyTrial trial(endpoint, listener, plan);
  agree(endpoint, listener, plan);

  Result result{.test = settings.test,
                .driver = endpoint.carrier(listener),
                .size = plan.size,
                .window = plan.window,
                .verified = settings.verify};
  const Clock::time_point start = Clock::now();
  const Deadline end =
      start + std::chrono::ceil<Clock::duration>(std::chrono::duration<double>(settings.seconds));
  result.latency = trial.run(end);
  trial.finish(result);
  result.elapsed = Clock::now() - start;
  return result;
}

}  // namespace

void run_client(const ClientSettings& settings) {
  const Plan plan = make_plan(settings);
  const Result result =
      plan.access == Access::none ? measure<Trial>(settings, plan) : measure<AccessTrial>(settings, plan);
  fmt::print("{}\n", settings.json ? to_json(result) : to_text(result));
  if (result.errors != 0) {
    throw Error(Errc::protocol_violation, fmt::format("{} messages were wrong or missing", result.errors));
  }
}

}  // namespace sluice::perf
