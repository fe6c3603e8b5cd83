// The client: for each size, runs every stream at once, each with a thread and an endpoint of its own.
#include <fmt/core.h>

#include <cstdio>
#include <future>

#include "tools/sluice/perf/perf.hpp"
#include "tools/sluice/perf/stop.hpp"
#include "tools/sluice/perf/summary.hpp"

namespace sluice::perf {
namespace {

constexpr std::size_t most_streams = 256;

class Client {
 public:
  Client(const ClientSettings& settings, const Meter& meter)
      : settings_(settings), meter_(meter), plans_(make_plans(settings)), thresholds_(settings) {
    const std::size_t count = hosts_at_once() * streams_per_host();
    if (count > most_streams)
      refuse(fmt::format("hosts times --streams is above {}; use fewer, or --in-turn", most_streams));
    for (const Plan& plan : plans_) {
      if (count * plan.size * plan.window <= max_bytes_in_flight) continue;
      refuse(fmt::format("all streams together hold over {} GiB; lower --size or --window",
                         max_bytes_in_flight >> 30));
    }
    endpoints_.resize(count);
  }

  void run() {
    if (settings_.csv) fmt::print("{}\n", csv_header());
    for (std::size_t first = 0; first < settings_.hosts.size(); first += hosts_at_once()) {
      for (const Plan& plan : plans_) {
        if (!measure(plan, first)) break;
      }
      if (StopSignal::raised()) break;
    }
    if (troubles_.empty()) return;
    for (std::size_t at = 0; at + 1 < troubles_.size(); ++at)
      fmt::print(stderr, "sluice: {}\n", troubles_[at].what());
    throw Error(troubles_.back());
  }

 private:
  [[nodiscard]] std::size_t hosts_at_once() const { return settings_.in_turn ? 1 : settings_.hosts.size(); }
  [[nodiscard]] std::size_t streams_per_host() const { return settings_.streams * (settings_.both ? 2 : 1); }
  [[nodiscard]] bool several() const { return settings_.hosts.size() > 1 || settings_.both; }

  // False if a stream failed.
  bool measure(Plan plan, std::size_t first_host) {
    std::deque<Stream> streams;
    for (std::size_t index = 0; index < endpoints_.size(); ++index) {
      plan.reverse = settings_.both && index % 2 == 1 ? 1 : 0;
      ++plan.seed;
      streams.emplace_back(endpoints_[index], settings_.hosts[first_host + index / streams_per_host()], plan);
    }
    run_together(streams);
    for (const Result& result : summarise(streams, settings_, thresholds_)) report(result);

    const std::string* failed = nullptr;
    for (const Stream& stream : streams) {
      if (!stream.failure || std::exchange(failed, &stream.host) == &stream.host) continue;
      troubles_.emplace_back(stream.failure->code(), place(stream.host) + stream.failure->what());
    }
    return failed == nullptr;
  }

  void run_together(std::deque<Stream>& streams) const {
    std::latch ready(static_cast<std::ptrdiff_t>(streams.size()));
    std::vector<std::future<void>> threads;
    threads.reserve(streams.size());
    try {
      for (Stream& stream : streams) {
        threads.push_back(std::async(std::launch::async, [&] { stream.run(ready, meter_); }));
      }
    } catch (const std::system_error&) {
      ready.count_down(static_cast<std::ptrdiff_t>(streams.size() - threads.size()));
      throw Error(Errc::limit_exceeded,
                  "cannot start a thread for each stream; use fewer, or raise `ulimit -u`");
    }
    if (!settings_.progress) return;
    ready.wait();
    std::uint64_t before = 0;
    std::chrono::seconds passed{1};
    const Clock::time_point start = Clock::now();
    for (const std::future<void>& thread : threads) {
      for (; thread.wait_until(start + passed) == std::future_status::timeout; ++passed) {
        std::uint64_t now = 0;
        for (const Stream& stream : streams) now += stream.course.progress.load(std::memory_order_relaxed);
        fmt::print(
            stderr, "{:4} s  {}\n", passed.count(),
            rates_to_text(static_cast<double>(now - std::exchange(before, now)), streams.front().plan.size));
      }
    }
  }

  void report(const Result& result) {
    fmt::print("{}\n", settings_.json  ? to_json(result)
                       : settings_.csv ? to_csv(result)
                                       : to_text(result, several()));
    std::fflush(stdout);
    const std::string where = place(result.host.value_or("all")) +
                              (plans_.size() > 1 ? fmt::format("at {} bytes, ", result.size) : "");
    if (result.errors != 0 && result.host) {
      troubles_.emplace_back(Errc::protocol_violation,
                             fmt::format("{}{} messages were wrong or missing", where, result.errors));
    }
    for (const std::string& shortfall : result.shortfalls)
      troubles_.emplace_back(Errc::limit_exceeded, where + shortfall);
  }

  [[nodiscard]] std::string place(const std::string& host) const {
    return settings_.hosts.size() > 1 ? host + ": " : "";
  }

  const ClientSettings& settings_;
  const Meter& meter_;
  std::vector<Plan> plans_;
  Thresholds thresholds_;
  std::vector<Endpoint> endpoints_;
  std::vector<Error> troubles_;
};

}  // namespace

void run_client(const ClientSettings& settings, const Meter& meter) { Client(settings, meter).run(); }

}  // namespace sluice::perf
