// What the tests of `sluice perf` share.
#pragma once

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/support/support.hpp"

namespace sluice::perf {

using std::chrono_literals::operator""ms;
using nlohmann::json;
using test::Command;
using test::Launch;
using test::Outcome;
using test::Process;
using testing::HasSubstr;

inline Command perf(Command arguments) {
  arguments.insert(arguments.begin(), {test::built("bin/sluice"), "perf"});
  return arguments;
}

inline std::string loopback(std::uint16_t port) { return "127.0.0.1:" + std::to_string(port); }

inline std::vector<json> results_in(const Outcome& outcome) {
  std::vector<json> results;
  std::istringstream lines(outcome.out);
  for (std::string line; std::getline(lines, line);) results.push_back(json::parse(line));
  return results;
}

}  // namespace sluice::perf
