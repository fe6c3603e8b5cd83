// Prints the transport's figures in the simulator, as tables. Name the parts to run, or none for all of them.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <map>

#include "tests/simulator/scenarios.hpp"

namespace sluice::test {
namespace {

double micros(Duration duration) { return std::chrono::duration<double, std::micro>(duration).count(); }

void row(std::string_view name, std::size_t senders, const Setting& setting) {
  const Sharing result = send_to_one_receiver(senders, setting);
  fmt::print("| {} | {} | {:.1f}% | {:.1f}% | {:.2f} | {:.1f} | {:.1f} | {:.1f} | {} |\n", name,
             setting.rail.frame_size, 100 * result.total,
             100 * result.total * payload_share(setting.rail.frame_size), result.slowest_to_fastest,
             micros(result.idle_round_trip), micros(result.senders_p99), micros(result.bystanders_p99),
             result.overflows);
}

void flows() {
  fmt::print(
      "| flows | frame | of the link | as payload | slowest to fastest | idle round trip, µs | "
      "p99 from a sender | p99 from a bystander | overflows |\n|---|---|---|---|---|---|---|---|---|\n");
  for (const std::uint32_t frame : {1472U, 8972U}) {
    const RailSettings plain{.frame_size = frame, .cable{.gigabits = 100}};
    const RailSettings marking{.frame_size = frame, .cable{.gigabits = 100, .mark_bytes = 100'000}};
    const RailSettings shallow{.frame_size = frame, .cable{.gigabits = 100, .buffer_bytes = 256 << 10}};
    const auto crowd = [](const RailSettings& rail, Duration stagger = {}) {
      return Setting{.rail = rail,
                     .warm_up = stagger == 0s ? 5ms : 20ms,
                     .length = 50ms,
                     .message_bytes = 128 << 10,
                     .stagger = stagger};
    };
    row("1", 1, {.rail = marking, .length = 50ms});
    row("1, no ECN", 1, {.rail = plain, .length = 50ms});
    row("1, 1% loss", 1, {.rail = marking, .length = 50ms, .loss = 0.01});
    row("4, one after another, no ECN", 4, crowd(plain, 2ms));
    row("128", 128, crowd(marking));
    row("128, one after another", 128, crowd(marking, 100us));
    row("128, no ECN", 128, crowd(plain));
    row("128, one after another, no ECN", 128, crowd(plain, 100us));
    row("128, no ECN, 256 KiB of buffer", 128, crowd(shallow));
    Setting far{.rail{.frame_size = frame, .cable{.gigabits = 10}},
                .round_trip = 10ms,
                .warm_up = 500ms,
                .length = 1s,
                .message_bytes = 4 << 20,
                .depth = 16};
    row("1, 10 Gbit/s, 10 ms", 1, far);
    far.loss = 0.001;
    row("1, 10 Gbit/s, 10 ms, 0.1% loss", 1, far);
  }
}

struct Bottleneck {
  double megabits;
  Duration round_trip;
  std::size_t frames;
};

void tcp_row(const Bottleneck& link) {
  const Duration length = link.megabits < 1000 ? 10s : 1s;
  const Setting setting{.rail{.cable{.gigabits = link.megabits / 1000, .buffer_bytes = link.frames * 1538}},
                        .round_trip = link.round_trip,
                        .warm_up = 0s,
                        .length = length,
                        .message_bytes = 256 << 10,
                        .depth = 16,
                        .stagger = length / 10};
  fmt::print("| {} | {} | {} |", link.megabits, micros(link.round_trip) / 1000, link.frames);
  Duration afterwards{};
  for (const TcpKind kind : {TcpKind::cubic, TcpKind::reno}) {
    for (const bool tcp_first : {true, false}) {
      const Rivalry result = run_beside_tcp(setting, tcp_first, kind);
      fmt::print(" {:.0f}, {:.0f} |", 100 * result.sluice, 100 * result.tcp);
      afterwards = std::max(afterwards, result.round_trip_afterwards);
    }
  }
  fmt::print(" {:.2f} |\n", micros(afterwards) / 1000);
}

// Each cell has Sluice's share and TCP's, in percent.
void tcp() {
  fmt::print(
      "| Mbit/s | round trip, ms | buffer, frames | after Cubic | before Cubic | after Reno | before Reno | "
      "round trip once TCP has left, ms |\n|---|---|---|---|---|---|---|---|\n");
  for (const double megabits : {10, 100}) {
    for (const Duration round_trip : {100us, 2000us, 20'000us}) {
      for (const std::size_t frames : {20, 100, 1000}) tcp_row({megabits, round_trip, frames});
    }
  }
  for (const Duration round_trip : {100us, 2000us}) {
    for (const std::size_t frames : {100, 1000}) tcp_row({1000, round_trip, frames});
  }
}

void peers() {
  fmt::print(
      "| peers | rails | bytes for each | ns for each frame | ns for an idle poll "
      "|\n|---|---|---|---|---|\n");
  for (const auto& [count, rails] : {std::pair{10, 1}, {100, 1}, {1000, 1}, {1000, 2}}) {
    const PeerCosts costs = measure_peers(count, rails, 200'000);
    fmt::print("| {} | {} | {:.0f} | {:.0f} | {:.1f} |\n", count, rails, measure_connection(count, rails),
               costs.ns_for_each_frame, costs.ns_for_an_idle_poll);
  }
}

void channels() {
  for (const auto& [opener, name] : {std::pair{Opener::peers, "them"}, {Opener::ourselves, "us"}}) {
    fmt::print("819,200 channels with 200 nodes of 64 ranks, opened at once by {}: {:.1f} MiB\n", name,
               static_cast<double>(measure_channels(200, 64, opener)) / (1 << 20));
  }
}

void everyone() { fmt::print("1,024 nodes, all to all: {:.0f} µs\n", micros(all_to_all(1024))); }

}  // namespace
}  // namespace sluice::test

int main(int count, char** arguments) {
  using namespace sluice::test;
  const std::map<std::string_view, void (*)()> parts{
      {"flows", flows}, {"tcp", tcp}, {"peers", peers}, {"channels", channels}, {"all-to-all", everyone}};
  std::vector<std::string_view> asked(arguments + 1, arguments + count);
  if (!std::ranges::all_of(asked, [&](std::string_view name) { return parts.contains(name); })) {
    fmt::print(stderr, "usage: simulated [flows|tcp|peers|channels|all-to-all]...\n");
    return 2;
  }
  for (const auto& [name, run] : parts) {
    if (asked.empty() || std::ranges::count(asked, name) != 0) run();
  }
  return testing::Test::HasFailure() ? 1 : 0;
}
