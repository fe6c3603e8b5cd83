#include "tools/sluice/perf/summary.hpp"

#include <fmt/core.h>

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
    result.line_rate = std::max(result.line_rate, stream->line_rate);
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

// Here and below, what could not be measured does not pass.
void judge_rate(Result& result, Rate least) {
  const std::optional<double> share = result.line_rate_share();
  if (least.unit == Rate::Unit::messages && result.messages_per_s() < least.value) {
    result.shortfalls.push_back(fmt::format("{:.0f} msg/s is below --min-rate", result.messages_per_s()));
  } else if (least.unit == Rate::Unit::bits && 8 * result.bytes_per_s() < least.value) {
    result.shortfalls.push_back(
        fmt::format("{:.4g} Gbit/s is below --min-rate", 8 * result.bytes_per_s() / 1e9));
  } else if (least.unit == Rate::Unit::share && !share) {
    result.shortfalls.emplace_back("the link's speed is unknown; give --line-rate");
  } else if (least.unit == Rate::Unit::share && *share < least.value) {
    result.shortfalls.push_back(fmt::format("{:.1f}% of the line rate is below --min-rate", 100 * *share));
  }
}

void judge_latency(Result& result, const char* flag, std::optional<double> most, double Latency::*member) {
  if (!most) return;
  if (!result.latency) {
    result.shortfalls.push_back(fmt::format("there is no latency for {} to judge; give --window 1", flag));
  } else if (*result.latency.*member > *most) {
    result.shortfalls.push_back(fmt::format("{:.3f} us is above {}", *result.latency.*member, flag));
  }
}

}  // namespace

Summary::Summary(const ClientSettings& settings) : settings_(settings) {
  if (settings.min_rate) min_rate_ = parse_rate("--min-rate", *settings.min_rate);
  if (settings.line_rate) {
    const Rate rate = parse_rate("--line-rate", *settings.line_rate);
    if (rate.unit != Rate::Unit::bits) refuse("give --line-rate in bits a second, such as 100Gbit");
    line_rate_ = rate.value;
  }
  if ((settings.max_p50_us || settings.max_p999_us) &&
      (settings.test == "rate" || settings.test == "bandwidth")) {
    refuse("a stream has no latency; use --max-p50 and --max-p999 with --test latency");
  }
}

std::vector<Result> Summary::results(const std::deque<Stream>& streams) const {
  std::vector<std::pair<std::optional<std::string>, Group>> groups;
  Group everyone;
  for (const std::string& host : settings_.hosts) {
    Group group;
    for (const Stream& stream : streams) {
      if (stream.host == host) group.push_back(&stream);
    }
    if (std::ranges::any_of(group, [](const Stream* stream) { return stream->failure.has_value(); }))
      continue;
    everyone.insert(everyone.end(), group.begin(), group.end());
    groups.emplace_back(host, group);
  }
  if (settings_.hosts.size() > 1 && !everyone.empty()) groups.emplace_back(std::nullopt, everyone);

  std::vector<Result> results;
  for (const auto& [host, group] : groups) {
    for (int way = 0; way < (settings_.both ? 2 : 1); ++way) {
      Result& result = results.emplace_back(add_up(group, way == 1));
      result.test = settings_.test;
      result.host = host;
      result.line_rate = line_rate_.value_or(result.line_rate);
      add_costs(result, group, everyone);
      judge(result);
    }
  }
  return results;
}

// Several hosts share this one's link, so a share of it is asked of their sum. All else is asked of each.
void Summary::judge(Result& result) const {
  const bool of_link = min_rate_ && min_rate_->unit == Rate::Unit::share;
  const bool is_link = settings_.hosts.size() == 1 || !result.host;
  if (min_rate_ && (of_link ? is_link : result.host.has_value())) judge_rate(result, *min_rate_);
  if (!result.host) return;
  judge_latency(result, "--max-p50", settings_.max_p50_us, &Latency::p50);
  judge_latency(result, "--max-p999", settings_.max_p999_us, &Latency::p999);
  if (!settings_.max_resent_percent) return;
  if (result.driver == "shm" || result.driver == "loopback") {
    result.shortfalls.emplace_back(
        "the traffic crossed no link for --max-resent to judge; name another host");
  } else if (result.resent_percent() > *settings_.max_resent_percent) {
    result.shortfalls.push_back(
        fmt::format("{:.3g}% of frames resent is above --max-resent", result.resent_percent()));
  }
}

}  // namespace sluice::perf
