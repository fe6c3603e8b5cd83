// What a test measured, and how that is printed.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace sluice::perf {

struct Latency {
  std::chrono::duration<double, std::micro> p50;
  std::chrono::duration<double, std::micro> p999;
};

struct Result {
  std::string test;
  std::string driver;
  std::uint64_t size = 0;
  std::uint64_t window = 0;
  bool verified = false;
  std::uint64_t messages = 0;  // as the listener counted them, or operations that completed
  std::uint64_t errors = 0;
  std::chrono::duration<double> elapsed{};
  std::optional<Latency> latency;  // half a round trip, or a whole one for an atomic
};

// One line each.
std::string to_text(const Result& result);
std::string to_json(const Result& result);

}  // namespace sluice::perf
