#include "tools/sluice/perf/amounts.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <charconv>
#include <cmath>

#include "sluice/status.hpp"
#include "tools/sluice/perf/protocol.hpp"

namespace sluice::perf {
namespace {

// A number, how many steps of K, M or G follow it, and the rest in lower case.
template <class Number>
struct Amount {
  explicit Amount(std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    valid = error == std::errc{};
    unit = absl::AsciiStrToLower(absl::StripAsciiWhitespace(std::string(end, text.end())));
    steps = unit.empty() ? 0 : static_cast<int>(std::string_view("kmg").find(unit.front()) + 1);
    if (steps != 0) unit.erase(0, 1);
  }

  Number number{};
  bool valid = false;
  int steps = 0;
  std::string unit;
};

std::uint64_t parse_size(std::string_view text) {
  const Amount<std::uint64_t> size(text);
  if (!size.valid || !(size.unit.empty() || size.unit == "b" || size.unit == "ib")) {
    refuse(fmt::format("--size '{}' is not a size; write it like 64K, 8,1M or 8..1M", text));
  }
  if (size.number > max_bytes_in_flight >> 10 * size.steps) {
    refuse(fmt::format("--size must be from 0 to {} GiB", max_bytes_in_flight >> 30));
  }
  return size.number << 10 * size.steps;
}

}  // namespace

std::vector<std::uint64_t> parse_sizes(std::string_view text) {
  std::vector<std::uint64_t> sizes;
  for (const std::string& item : std::vector<std::string>(absl::StrSplit(std::string(text), ','))) {
    const std::size_t dots = item.find("..");
    const std::uint64_t first = parse_size(item.substr(0, dots));
    const std::uint64_t last = dots == std::string::npos ? first : parse_size(item.substr(dots + 2));
    if (first > last) refuse(fmt::format("--size {} is empty; put the smaller size first", item));
    for (std::uint64_t size = first; size < last; size = std::max<std::uint64_t>(2 * size, 1))
      sizes.push_back(size);
    sizes.push_back(last);
  }
  return sizes;
}

Rate parse_rate(std::string_view flag, std::string_view text) {
  const Amount<double> rate(text);
  const double value = rate.number * std::pow(1e3, rate.steps);
  if (rate.valid && value > 0 && std::isfinite(value)) {
    if (rate.unit.empty()) return {value, Rate::Unit::messages};
    if (rate.unit == "bit" || rate.unit == "bit/s" || rate.unit == "bps") return {value, Rate::Unit::bits};
    if (rate.unit == "%" && rate.steps == 0) return {value / 100, Rate::Unit::share};
  }
  refuse(fmt::format("{} '{}' is not a rate; write it like 10Gbit, or 5M for messages a second", flag, text));
}

}  // namespace sluice::perf
