#include "tools/sluice/perf/thresholds.hpp"

#include <fmt/core.h>

#include "tools/sluice/perf/protocol.hpp"

namespace sluice::perf {
namespace {

// Of an offered load. The rest allows for the last message's way there and back, which is timed too.
constexpr double least_carried = 0.95;

template <class... Values>
void fall_short(Result& result, fmt::format_string<Values...> text, Values&&... values) {
  result.shortfalls.push_back(fmt::format(text, std::forward<Values>(values)...));
}

void judge_load(Result& result) {
  if (result.messages_per_s() >= least_carried * result.load) return;
  fall_short(result, "only {:.3g}% of --load was carried; offer less, or accept less with --min-rate",
             100 * result.messages_per_s() / result.load);
}

void judge_rate(Result& result, Rate least) {
  if (least.unit == Rate::Unit::messages && result.messages_per_s() < least.value) {
    fall_short(result, "{:.0f} msg/s is below --min-rate", result.messages_per_s());
  } else if (least.unit == Rate::Unit::bits && 8 * result.bytes_per_s() < least.value) {
    fall_short(result, "{:.4g} Gbit/s is below --min-rate", 8 * result.bytes_per_s() / 1e9);
  }
}

void judge_latency(Result& result, const char* flag, std::optional<double> most, double Latency::*member) {
  if (!most) return;
  if (!result.latency) {
    fall_short(result, "there is no latency for {} to judge; give --window 1", flag);
  } else if (*result.latency.*member > *most) {
    fall_short(result, "{:.3f} us is above {}", *result.latency.*member, flag);
  }
}

}  // namespace

Thresholds::Thresholds(const ClientSettings& settings) : settings_(settings) {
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

// A sum answers only for filling this host's links. All else is asked of each host, so that it is named.
void Thresholds::judge(Result& result, const Line& line, double part) const {
  if (min_rate_ && min_rate_->unit == Rate::Unit::share) judge_share(result, line, part, min_rate_->value);
  if (!result.host) return;
  min_rate_ ? judge_rate(result, *min_rate_) : judge_load(result);
  judge_latency(result, "--max-p50", settings_.max_p50_us, &Latency::p50);
  judge_latency(result, "--max-p999", settings_.max_p999_us, &Latency::p999);
  judge_resent(result);
}

void Thresholds::judge_share(Result& result, const Line& line, double part, double least) const {
  const std::optional<double> share = result.line_rate_share();
  if (!share) return fall_short(result, "the link's speed is unknown; give --line-rate");
  // A port that came up at a tenth of its speed would pass, were it measured against that.
  if (const auto link = line.uneven(); link && result.host && !line_rate_) {
    fall_short(result,
               "its port runs at {:g} Gbit/s and this host's at {:g}; give --line-rate if that is meant",
               link->there / 1e9, link->here / 1e9);
  } else if (line.partial() && result.host && !line_rate_) {
    fall_short(
        result,
        "one of this host's rails has no link, or no partner there; give --line-rate if that is meant");
  } else if (*share < least * part && part < 1) {
    fall_short(result, "{:.1f}% of its {:.4g} Gbit/s part of the line rate is below --min-rate",
               100 * *share / part, part * result.line_rate / 1e9);
  } else if (*share < least * part) {
    fall_short(result, "{:.1f}% of the line rate is below --min-rate", 100 * *share);
  }
}

void Thresholds::judge_resent(Result& result) const {
  if (!settings_.max_resent_percent) return;
  if (result.driver == "shm" || result.driver == "loopback") {
    fall_short(result, "the traffic crossed no link for --max-resent to judge; name another host");
  } else if (result.resent_percent() > *settings_.max_resent_percent) {
    fall_short(result, "{:.3g}% of frames resent is above --max-resent", result.resent_percent());
  }
}

}  // namespace sluice::perf
