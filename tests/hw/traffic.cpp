#include "tests/hw/traffic.hpp"

#include <gtest/gtest.h>
#include <linux/capability.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

#include <cstdio>
#include <deque>
#include <random>

#include "core/bytes.hpp"
#include "core/environment.hpp"
#include "core/error.hpp"
#include "core/time.hpp"
#include "hw/rails.hpp"
#include "sluice/types.hpp"

namespace sluice::test {
namespace {

using namespace std::chrono_literals;
using hw::Fragment;

// A frame is its number, and then bytes that depend on that and on its size.
void fill(MutableBytes frame, std::uint64_t number) {
  std::minstd_rand random(static_cast<std::uint32_t>(number * 10007 + frame.size()));
  for (std::byte& each : frame) each = static_cast<std::byte>(random() >> 8);
  store(frame.data(), number);
}

bool is_whole(const Fragment& frame, std::uint64_t number, std::uint32_t size) {
  std::vector<std::byte> expected(size);
  fill(expected, number);
  return frame.size == size && std::memcmp(frame.data, expected.data(), size) == 0;
}

// True if `other` became readable.
bool sleep_on(hw::Driver& rail, int limit_ms, int other = -1) {
  std::array<pollfd, 2> events{{{rail.wait_descriptor(), POLLIN}, {other, POLLIN}}};
  poll(events.data(), events.size(), events[0].fd < 0 ? 1 : limit_ms);
  return events[1].revents != 0;
}

void echo_until_readable(hw::Driver& rail, int stop) {
  std::deque<std::pair<NetAddress, std::vector<std::byte>>> owed;
  for (;;) {
    const std::span<const Fragment> arrived = rail.receive();
    for (const Fragment& frame : arrived) {
      owed.emplace_back(frame.remote, std::vector(frame.data, frame.data + frame.size));
    }
    const std::span<Fragment> room = rail.reserve();
    const std::size_t count = std::min(room.size(), owed.size());
    for (Fragment& frame : room.first(count)) {
      const auto& [remote, bytes] = owed.front();
      copy_bytes(frame.data, bytes.data(), bytes.size());
      frame.size = static_cast<std::uint32_t>(bytes.size());
      frame.remote = remote;
      owed.pop_front();
    }
    rail.transmit(count);
    if (arrived.empty() && count == 0 && sleep_on(rail, -1, stop)) return;
  }
}

}  // namespace

std::unique_ptr<hw::Driver> open_rail(const std::string& spec, std::uint16_t port) {
  return std::move(hw::open_rails({&spec, 1}, {port, port}).front());
}

bool in_guest() { return environment("GUEST_CABLES").has_value(); }

Process start_echo(const std::string& spec, const Launch& launch) {
  const auto serve = [&] {
    sigset_t terminate{};
    sigaddset(&terminate, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &terminate, nullptr);
    const Fd stop(signalfd(-1, &terminate, SFD_CLOEXEC));
    const auto rail = open_rail(spec);
    std::puts("ready");
    std::fflush(stdout);
    echo_until_readable(*rail, stop.get());
  };
  Process echo = Process::fork(serve, launch);
  if (!echo.wait_for_output("ready")) fail(Errc::system_failure, "no echo: {}{}", echo.out(), echo.err());
  return echo;
}

Caller::Caller(const std::string& spec, const std::string& echo_ip, std::uint16_t port)
    : rail_(open_rail(spec, port)), echo_{parse_ipv4(echo_ip).value_or(Ipv4{}), default_port} {}

std::size_t Caller::send(NetAddress remote, std::span<const std::uint32_t> sizes) {
  const std::span<Fragment> room = rail_->reserve();
  const std::size_t count = std::min(room.size(), sizes.size());
  for (std::size_t index = 0; index < count; ++index) {
    room[index].size = sizes[index];
    room[index].remote = remote;
    fill({room[index].data, sizes[index]}, next_number_++);
  }
  rail_->transmit(count);
  return count;
}

bool Caller::reach() {
  const std::uint64_t first = next_number_;
  const std::array<std::uint32_t, 1> size{8};
  Instant ask_at{};
  for (const Instant deadline = Clock::now() + patience; Clock::now() < deadline; sleep_on(*rail_, 1)) {
    if (Clock::now() >= ask_at && send(echo_, size) != 0) ask_at = Clock::now() + 100ms;
    for (auto arrived = rail_->receive(); !arrived.empty(); arrived = rail_->receive()) {
      for (const Fragment& frame : arrived) {
        if (frame.size == size[0] && load<std::uint64_t>(frame.data) >= first) return true;
      }
    }
  }
  return false;
}

bool Caller::exchange(std::span<const std::uint32_t> sizes) {
  const std::uint64_t first = next_number_;
  std::vector<bool> seen(sizes.size());
  std::size_t sent = 0;
  std::size_t back = 0;
  for (const Instant deadline = Clock::now() + patience; back < sizes.size();) {
    const std::size_t taken = send(echo_, sizes.subspan(sent));
    sent += taken;
    const std::span<const Fragment> arrived = rail_->receive();
    for (const Fragment& frame : arrived) {
      if (frame.size < sizeof first || frame.remote != echo_) return false;
      const auto number = load<std::uint64_t>(frame.data);
      if (number < first) continue;  // late, from `reach` or `flood`
      const std::uint64_t index = number - first;
      if (index >= sent || seen[index] || !is_whole(frame, number, sizes[index])) return false;
      seen[index] = true;
      ++back;
    }
    if (Clock::now() > deadline) return false;
    if (taken == 0 && arrived.empty()) sleep_on(*rail_, 100);
  }
  return true;
}

bool Caller::exchange_bursts(int rounds) {
  const hw::RailInfo& info = rail_->info();
  const std::uint32_t most = std::min(info.receive_bytes / info.frame_size, 200U);
  std::mt19937 random(1);
  std::uniform_int_distribution<std::uint32_t> any_size(8, info.frame_size);
  for (int round = 0; round < rounds; ++round) {
    std::vector<std::uint32_t> sizes(1 + random() % most,
                                     round % 3 == 0 ? info.frame_size : any_size(random));
    if (round % 3 == 2) std::generate(sizes.begin(), sizes.end(), [&] { return any_size(random); });
    if (!exchange(sizes)) return false;
  }
  return true;
}

std::size_t Caller::flood(NetAddress remote, std::size_t frames) {
  const std::vector<std::uint32_t> burst(32, rail_->info().frame_size);
  std::size_t taken = 0;
  for (std::size_t offered = 0; offered < frames; offered += burst.size()) {
    taken += send(remote, burst);
    rail_->receive();
  }
  return taken;
}

void expect_traffic(Caller& caller, int rounds) {
  ASSERT_TRUE(caller.reach());
  EXPECT_TRUE(caller.exchange_bursts(rounds));
}

int occurrences(std::string_view text, std::string_view part) {
  int count = 0;
  for (auto at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

void drop_capabilities(std::uint32_t keep) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> sets{{{keep, keep, 0}}};
  ASSERT_EQ(syscall(SYS_capset, &header, sets.data()), 0);
}

std::string in_child(const std::function<void()>& body, const Host* host) {
  const Outcome outcome = Process::fork(body, {.host = host}).wait(2 * patience);
  EXPECT_TRUE(outcome.ok()) << outcome;
  return outcome.err;
}

}  // namespace sluice::test
