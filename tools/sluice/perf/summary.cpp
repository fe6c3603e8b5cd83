#include "tools/sluice/perf/summary.hpp"

#include <algorithm>
#include <map>

namespace sluice::perf {
namespace {

using Group = std::vector<const Stream*>;

double bytes_of(const Group& group) {
  double bytes = 0;
  for (const Stream* stream : group)
    bytes += static_cast<double>(stream->course.messages * stream->plan.size);
  return bytes;
}

// Streams count their own frames, unless they share a daemon. They always share their process's CPU time.
Cost cost_of(const Group& group, Cost Stream::*end) {
  Cost sum;
  for (const Stream* stream : group) {
    const Cost& cost = stream->*end;
    sum.frames = cost.shared != 0 ? std::max(sum.frames, cost.frames) : sum.frames + cost.frames;
    sum.retransmitted = cost.shared != 0 ? std::max(sum.retransmitted, cost.retransmitted)
                                         : sum.retransmitted + cost.retransmitted;
    sum.cpu_seconds = std::max(sum.cpu_seconds, cost.cpu_seconds);
  }
  return sum;
}

// `group` has both directions. The client's CPU time is spread over all that it moved, to any host.
void add_costs(Result& result, const Group& group, const Group& everyone) {
  std::map<std::string, Group> by_host;
  for (const Stream* stream : group) by_host[stream->host].push_back(stream);
  double listeners_seconds = 0;
  for (const auto& [host, streams] : by_host) {
    const Cost own = cost_of(streams, &Stream::own_cost);
    const Cost theirs = cost_of(streams, &Stream::listeners_cost);
    result.frames += own.frames + theirs.frames;
    result.retransmitted += own.retransmitted + theirs.retransmitted;
    listeners_seconds += theirs.cpu_seconds;
  }
  if (bytes_of(group) == 0) return;
  const double own_seconds = cost_of(everyone, &Stream::own_cost).cpu_seconds;
  result.cpu_ns_per_byte = 1e9 * (own_seconds / bytes_of(everyone) + listeners_seconds / bytes_of(group));
}

Result add_up(const Group& group, bool reverse) {
  const Plan& plan = group.front()->plan;
  Result result{.reverse = reverse,
                .driver = group.front()->driver,
                .size = plan.size,
                .window = plan.window,
                .verified = plan.verify != 0};
  Clock::time_point start = Clock::time_point::max();
  Clock::time_point finish = Clock::time_point::min();
  Histogram round_trips;
  for (const Stream* stream : group) {
    if ((stream->plan.reverse != 0) != reverse) continue;
    ++result.streams;
    result.load += plan.load;
    result.messages += stream->course.messages;
    result.errors += stream->course.errors;
    if (stream->driver != result.driver) result.driver = "mixed";
    start = std::min(start, stream->course.start);
    finish = std::max(finish, stream->course.finish);
    round_trips.add(stream->course.round_trips);
  }
  result.seconds = Seconds(finish - start).count();
  // The last message of a slow load leaves well before its share of the time is over.
  if (result.load != 0)
    result.seconds = std::max(result.seconds, static_cast<double>(result.messages) / result.load);
  if (round_trips.empty()) return result;
  const double parts = plan.access == Access::atomic || plan.load != 0 ? 1 : 2;
  const auto at = [&](double share) { return 1e6 * Seconds(round_trips.percentile(share)).count() / parts; };
  result.latency = {at(0.5), at(0.99), at(0.999), at(1)};
  return result;
}

}  // namespace

std::vector<Result> summarise(const std::deque<Stream>& streams, const ClientSettings& settings,
                              const Thresholds& thresholds) {
  std::vector<Group> groups;
  Group everyone;
  Line whole;
  double apart = 0;  // the hosts' line rates, were each alone
  for (const std::string& host : settings.hosts) {
    Group group;
    for (const Stream& stream : streams) {
      if (stream.host == host) group.push_back(&stream);
    }
    const auto failed = [](const Stream* stream) { return stream->failure.has_value(); };
    if (group.empty() || std::ranges::any_of(group, failed)) continue;
    everyone.insert(everyone.end(), group.begin(), group.end());
    whole.add(group.front()->line);
    apart += thresholds.line_rate(group.front()->line);
    groups.push_back(group);
  }

  std::vector<Result> results;
  const auto report = [&](const Group& group, const std::optional<std::string>& host, const Line& line) {
    for (int way = 0; way < (settings.both ? 2 : 1); ++way) {
      Result& result = results.emplace_back(add_up(group, way == 1));
      result.test = settings.test;
      result.host = host;
      result.line_rate = thresholds.line_rate(line);
      add_costs(result, group, everyone);
      thresholds.judge(result, line, host && apart != 0 ? thresholds.line_rate(whole) / apart : 1);
    }
  };
  for (const Group& group : groups) report(group, group.front()->host, group.front()->line);
  if (settings.hosts.size() > 1 && !settings.in_turn && !everyone.empty())
    report(everyone, std::nullopt, whole);
  return results;
}

}  // namespace sluice::perf
