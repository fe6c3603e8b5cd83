// Sizes and rates, as they are written on the command line.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace sluice::perf {

struct Rate {
  enum class Unit { messages, bits, share };  // "5M", "10Gbit", "90%"

  double value = 0;  // a second, or from 0 to 1
  Unit unit = Unit::messages;
};

// Both throw Error, naming the flag. A list of sizes is like "8,64,1K..1M", where a range doubles.
std::vector<std::uint64_t> parse_sizes(std::string_view text);
Rate parse_rate(std::string_view flag, std::string_view text);

}  // namespace sluice::perf
