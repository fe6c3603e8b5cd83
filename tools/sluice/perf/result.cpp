#include "tools/sluice/perf/result.hpp"

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace sluice::perf {
namespace {

using Json = nlohmann::ordered_json;

std::string with_prefix(double value) {
  if (value >= 1e9) return fmt::format("{:.2f} G", value / 1e9);
  if (value >= 1e6) return fmt::format("{:.2f} M", value / 1e6);
  if (value >= 1e3) return fmt::format("{:.2f} k", value / 1e3);
  return fmt::format("{:.2f} ", value);
}

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json fields_of(const Result& result) {
  const auto latency = [&](double Latency::*member) {
    return result.latency ? Json(*result.latency.*member) : Json();
  };
  return {
      {"test", result.test},
      {"host", or_null(result.host)},
      {"direction", result.reverse ? "in" : "out"},
      {"size", result.size},
      {"window", result.window},
      {"streams", result.streams},
      {"offered_per_s", result.load == 0 ? Json() : Json(result.load)},
      {"driver", result.driver},
      {"verified", result.verified},
      {"seconds", result.seconds},
      {"messages", result.messages},
      {"errors", result.errors},
      {"messages_per_s", result.messages_per_s()},
      {"bytes_per_s", result.bytes_per_s()},
      {"line_rate_share", or_null(result.line_rate_share())},
      {"latency_p50_us", latency(&Latency::p50)},
      {"latency_p99_us", latency(&Latency::p99)},
      {"latency_p999_us", latency(&Latency::p999)},
      {"latency_max_us", latency(&Latency::max)},
      {"frames", result.frames},
      {"retransmitted_frames", result.retransmitted},
      {"cpu_ns_per_byte", or_null(result.cpu_ns_per_byte)},
      {"passed", result.errors == 0 && result.shortfalls.empty()},
  };
}

// A spreadsheet would take text that starts like a formula for one.
std::string to_cell(const Json& value) {
  if (!value.is_string()) return value.is_null() ? "" : value.dump();
  std::string text = value;
  if (text.find_first_of("=+-@\t\r") == 0) text.insert(0, 1, '\'');
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  return '"' + absl::StrReplaceAll(text, {{"\"", "\"\""}}) + '"';
}

}  // namespace

std::string rates_to_text(double messages_per_s, std::uint64_t size) {
  return fmt::format("{}msg/s, {}B/s", with_prefix(messages_per_s),
                     with_prefix(messages_per_s * static_cast<double>(size)));
}

std::string to_text(const Result& result, bool several) {
  std::string text =
      several ? fmt::format("{} {}: ", result.reverse ? "from" : "to", result.host.value_or("all")) : "";
  text +=
      fmt::format("{} over {}, {} bytes, window {}", result.test, result.driver, result.size, result.window);
  text += result.streams > 1 ? fmt::format(", {} streams: ", result.streams) : ": ";
  std::vector<std::string> figures;
  if (result.latency) {
    figures.push_back(fmt::format("{}p50 {:.3f} us, p99.9 {:.3f} us", result.load != 0 ? "round trip " : "",
                                  result.latency->p50, result.latency->p999));
  }
  if (!result.latency || result.load != 0)
    figures.push_back(rates_to_text(result.messages_per_s(), result.size));
  if (result.load != 0) figures.push_back(fmt::format("{}msg/s offered", with_prefix(result.load)));
  if (const auto share = result.line_rate_share(); share && !result.latency) {
    figures.push_back(fmt::format("{:.1f}% of {}bit/s", *share * 100, with_prefix(result.line_rate)));
  }
  if (result.frames != 0) figures.push_back(fmt::format("{:.2f}% resent", result.resent_percent()));
  if (result.cpu_ns_per_byte && !result.latency) {
    figures.push_back(fmt::format("{:.3g} ns of CPU a byte", *result.cpu_ns_per_byte));
  }
  text += absl::StrJoin(figures, ", ");
  text += fmt::format(" ({} messages{}, {} errors)", result.messages, result.verified ? " verified" : "",
                      result.errors);
  return result.shortfalls.empty() && result.errors == 0 ? text : text + " FAILED";
}

std::string to_json(const Result& result) {
  return fields_of(result).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string to_csv(const Result& result) {
  std::string line;
  for (const Json& value : fields_of(result)) line += ',' + to_cell(value);
  return line.substr(1);
}

std::string csv_header() {
  const Json fields = fields_of({.seconds = 1});
  std::string line;
  for (const auto& field : fields.items()) line += ',' + field.key();
  return line.substr(1);
}

}  // namespace sluice::perf
