#include "tests/hw/conformance.hpp"

#include <gmock/gmock.h>

#include <filesystem>

#include "core/bytes.hpp"
#include "sluice/types.hpp"
#include "tests/support/files.hpp"

namespace sluice::test {

using testing::HasSubstr;

void PrintTo(const Pairing& pairing, std::ostream* stream) { *stream << pairing.name; }

void Conformance::SetUp() {
  if (GetParam().place == Pairing::Place::guest) {
    ASSERT_TRUE(in_guest()) << "run this under scripts/guest";
    return;
  }
  SLUICE_REQUIRE_NAMESPACES();
  hosts_.emplace(Link{.mtu = GetParam().mtu});
}

const Host* Conformance::callers_host() const { return hosts_ ? &hosts_->a : nullptr; }

const Host* Conformance::echos_host() const {
  return hosts_ && GetParam().place == Pairing::Place::two_hosts ? &hosts_->b : callers_host();
}

namespace {

std::string driver_of(const std::string& spec) { return spec.substr(0, spec.find(':')); }

Caller open_caller(const Pairing& pairing) { return {pairing.caller, pairing.echo_ip, default_port + 1}; }

void expect_nothing_left_on(const Host* host) {
  if (host == nullptr) return;
  EXPECT_THAT(host->run({"ip", "link", "show", "wire"}), Not(HasSubstr("xdp")));
}

// It sends more frames than any pool has buffers, and falls silent after each burst. af_xdp hands sent
// buffers back only when more are sent.
void carry_every_size(const Pairing& pairing, Caller& caller) {
  const hw::RailInfo& info = caller.rail().info();
  EXPECT_EQ(info.driver, driver_of(pairing.caller));
  ASSERT_GE(info.frame_size, hw::min_frame_size);
  ASSERT_LE(info.frame_size, hw::max_frame_size);
  ASSERT_TRUE(!pairing.frames_fill_mtu || std::cmp_equal(info.frame_size + 28, pairing.mtu))
      << info.frame_size;
  ASSERT_TRUE(caller.reach());
  for (std::uint32_t size = 8; size < 72; ++size) {
    ASSERT_TRUE(caller.exchange(std::array{size, info.frame_size + 8 - size})) << size;
  }
  EXPECT_TRUE(caller.exchange_bursts((info.frame_size <= 2048 ? 90 : 20) / (in_guest() ? 2 : 1)));
  EXPECT_EQ(caller.rail().carrier(caller.echo()), info.driver);
  EXPECT_TRUE(caller.rail().link_up(Clock::now()));
  EXPECT_EQ(caller.rail().counters().send_failures.get(), 0);
  EXPECT_EQ(caller.rail().counters().fragments_in_use.get(), 0);
}

void outlast_an_absent_host_and_a_stopped_peer(Caller& caller, const Process& echo) {
  EXPECT_GT(caller.flood({Ipv4{raw(caller.echo().ip) + 100}, default_port}, 300), 0);
  expect_traffic(caller, 3);

  kill(echo.pid(), SIGSTOP);
  EXPECT_GT(caller.flood(caller.echo(), 3000), 0);
  kill(echo.pid(), SIGCONT);
  expect_traffic(caller, 3);
}

// One story, because opening a device is what takes the time in the guest.
TEST_P(Conformance, CarriesEverySizeAndOutlastsAbsentStoppedAndKilledPeers) {
  const Process first = start_echo(GetParam().echo, {.host = echos_host()});
  const TempDir signs;
  const auto call = [&] {
    Caller caller = open_caller(GetParam());
    carry_every_size(GetParam(), caller);
    if (HasFailure()) return;
    outlast_an_absent_host_and_a_stopped_peer(caller, first);
    std::cout << "kill it" << std::endl;
    while (!std::filesystem::exists(signs / "restarted")) {
      caller.flood(caller.echo(), 32);
      std::this_thread::sleep_for(std::chrono::milliseconds{in_guest() ? 50 : 1});
    }
    expect_traffic(caller, 3);
  };
  const Process caller = Process::fork(call, {.host = callers_host()});
  ASSERT_TRUE(caller.wait_for_output("kill it", 2 * patience)) << caller.wait() << first.stop();
  first.stop(SIGKILL);
  expect_nothing_left_on(echos_host());

  const Process second = start_echo(GetParam().echo, {.host = echos_host()});
  write_file(signs / "restarted", "");
  const Outcome called = caller.wait();
  EXPECT_TRUE(called.ok()) << called;
  const Outcome closed = second.stop();
  EXPECT_TRUE(closed.ok()) << closed;
  // It may have owed an answer to the caller, which has gone.
  EXPECT_EQ(occurrences(closed.err, "\n"), occurrences(closed.err, "memif server") +
                                               occurrences(closed.err, "dropped a frame") +
                                               occurrences(closed.err, "NOTE: Ummunotify"))
      << closed;
  expect_nothing_left_on(echos_host());
}

TEST_P(Conformance, VerifiedMessagesCrossItThoughFramesAreLostRepeatedReorderedAndCorrupted) {
  const auto on_rail = [](const std::string& spec, const Host* host) {
    return Launch{{{"SLUICE_RAILS", spec + ",loss=3%,duplicate=1%,reorder=2%,corrupt=1%"},
                   {"SLUICE_SAME_HOST", "off"},
                   {"SLUICE_LOG", "info"}},
                  host};
  };
  const std::string sluice = built("bin/sluice");
  const Process listener({sluice, "perf", "--listen"}, on_rail(GetParam().echo, echos_host()));
  ASSERT_TRUE(listener.wait_for_output("damages frames")) << listener.stop();
  const Outcome outcome = run({sluice, "perf", GetParam().echo_ip, "--test", "bandwidth", "--size", "200000",
                               "--window", "4", "--seconds", "0.2", "--verify", "--json"},
                              on_rail(GetParam().caller, callers_host()));
  ASSERT_TRUE(outcome.ok()) << outcome << listener.stop();
  EXPECT_THAT(outcome.out, testing::ContainsRegex("\"driver\": ?\"" + driver_of(GetParam().caller)));
}

}  // namespace
}  // namespace sluice::test
