// What a test measured, and how that is printed.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace sluice::perf {

// In microseconds: half a round trip, or a whole one for an atomic or under an offered load.
struct Latency {
  double p50 = 0;
  double p99 = 0;
  double p999 = 0;
  double max = 0;
};

// All the streams of one size, in one direction, with one host or with all of them.
struct Result {
  [[nodiscard]] double messages_per_s() const { return static_cast<double>(messages) / seconds; }
  [[nodiscard]] double bytes_per_s() const { return messages_per_s() * static_cast<double>(size); }
  [[nodiscard]] std::optional<double> line_rate_share() const {
    return line_rate == 0 ? std::nullopt : std::optional(8 * bytes_per_s() / line_rate);
  }
  [[nodiscard]] double resent_percent() const {
    return frames == 0 ? 0 : 100 * static_cast<double>(retransmitted) / static_cast<double>(frames);
  }

  std::string test;
  std::optional<std::string> host;  // none for the sum of several
  bool reverse = false;
  std::string driver;
  std::uint64_t size = 0;
  std::uint64_t window = 0;
  std::uint64_t streams = 0;
  double load = 0;
  bool verified = false;
  double seconds = 0;
  std::uint64_t messages = 0;  // as the receiver counted them, or operations that completed
  std::uint64_t errors = 0;
  std::optional<Latency> latency;
  double line_rate = 0;  // in bits a second; 0 if unknown

  // These are of both ends and both directions.
  std::uint64_t frames = 0;
  std::uint64_t retransmitted = 0;
  std::optional<double> cpu_ns_per_byte;

  std::vector<std::string> shortfalls;  // the thresholds that it missed
};

// One line each. Text names the host and direction only if there are `several`.
std::string to_text(const Result& result, bool several);
std::string to_json(const Result& result);
std::string to_csv(const Result& result);
std::string csv_header();

std::string rates_to_text(double messages_per_s, std::uint64_t size);

}  // namespace sluice::perf
