#include "tools/sluice/perf/result.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace sluice::perf {
namespace {

double messages_per_s(const Result& result) {
  return static_cast<double>(result.messages) / result.elapsed.count();
}

double bytes_per_s(const Result& result) { return messages_per_s(result) * static_cast<double>(result.size); }

std::string with_prefix(double value) {
  if (value >= 1e9) return fmt::format("{:.2f} G", value / 1e9);
  if (value >= 1e6) return fmt::format("{:.2f} M", value / 1e6);
  if (value >= 1e3) return fmt::format("{:.2f} k", value / 1e3);
  return fmt::format("{:.2f} ", value);
}

}  // namespace

std::string to_text(const Result& result) {
  const std::string figures = result.latency
                                  ? fmt::format("p50 {:.3f} us, p99.9 {:.3f} us", result.latency->p50.count(),
                                                result.latency->p999.count())
                                  : fmt::format("{}msg/s, {}B/s", with_prefix(messages_per_s(result)),
                                                with_prefix(bytes_per_s(result)));
  return fmt::format("{} over {}, {} bytes, window {}: {} ({} messages{}, {} errors)", result.test,
                     result.driver, result.size, result.window, figures, result.messages,
                     result.verified ? " verified" : "", result.errors);
}

std::string to_json(const Result& result) {
  nlohmann::ordered_json object{
      {"test", result.test},
      {"size", result.size},
      {"window", result.window},
      {"driver", result.driver},
      {"verified", result.verified},
      {"seconds", result.elapsed.count()},
      {"messages", result.messages},
      {"errors", result.errors},
      {"messages_per_s", messages_per_s(result)},
      {"bytes_per_s", bytes_per_s(result)},
      {"latency_p50_us", nullptr},
      {"latency_p999_us", nullptr},
  };
  if (result.latency) {
    object["latency_p50_us"] = result.latency->p50.count();
    object["latency_p999_us"] = result.latency->p999.count();
  }
  return object.dump();
}

}  // namespace sluice::perf
