#include "tests/daemon/probe.hpp"

#include <gtest/gtest.h>
#include <poll.h>

#include <filesystem>

#include "core/environment.hpp"
#include "core/error.hpp"

namespace sluice::test {
namespace {

std::byte pattern_at(std::uint64_t offset) {
  return static_cast<std::byte>(offset * 0x9e3779b97f4a7c15U >> 56U);
}

void require(bool condition, const char* expectation) {
  if (!condition) fail(Errc::protocol_violation, "expected {}", expectation);
}

void sleep_on(const std::vector<Probe*>& probes, Instant until) {
  std::vector<int> descriptors;
  for (Probe* probe : probes) until = std::min(until, (*probe)->prepare_sleep(descriptors));
  std::vector<pollfd> waits;
  waits.reserve(descriptors.size());
  for (const int descriptor : descriptors) waits.push_back({descriptor, POLLIN, 0});
  const timespec limit = to_timespec(until - Clock::now());
  ppoll(waits.data(), waits.size(), &limit, nullptr);
}

}  // namespace

void fill_pattern(MutableBytes bytes, std::uint64_t offset) {
  for (std::byte& byte : bytes) byte = pattern_at(offset++);
}

bool has_pattern(Bytes bytes, std::uint64_t offset) {
  return std::all_of(bytes.begin(), bytes.end(),
                     [&](std::byte byte) { return byte == pattern_at(offset++); });
}

bool Probe::send(ChannelId channel, std::size_t size) {
  std::byte* const room = route_->reserve(channel, size);
  if (room == nullptr) return false;
  fill_pattern({room, size}, channels[channel].sent);
  route_->commit(channel, size);
  channels[channel].sent += size;
  return true;
}

bool Probe::send_up_to(ChannelId channel, std::uint64_t total) {
  const std::uint64_t& sent = channels[channel].sent;
  while (sent < total && send(channel, std::min<std::uint64_t>(total - sent, 5000))) {
  }
  return sent >= total;
}

std::size_t Probe::deliver(ChannelId channel, Bytes bytes) {
  require(channels[channel].end == Errc::ok, "no bytes after a channel's end");
  require(has_pattern(bytes, channels[channel].received), "the bytes that were sent, in order");
  channels[channel].received += bytes.size();
  received += bytes.size();
  return bytes.size();
}

void Probe::closed(ChannelId channel, Errc cause) {
  require(std::exchange(channels[channel].end, cause) == Errc::ok, "a channel to end once");
  ++ended;
}

void Probe::filled(Cookie sink) {
  require(transfers_done.insert(sink).second, "a transfer to complete once");
}

bool drive(const std::vector<Probe*>& probes, const std::function<bool()>& done) {
  const Instant deadline = Clock::now() + patience;
  while (Clock::now() < deadline) {
    std::size_t work = 0;
    for (Probe* probe : probes) {
      (*probe)->tend();
      work += (*probe)->poll();
    }
    if (done()) return true;
    if (work == 0) sleep_on(probes, deadline);
  }
  return false;
}

std::pair<ChannelId, ChannelId> connect(Probe& from, Probe& to) {
  const std::size_t callers = to.callers.size();
  const ChannelId out = from->open(to->locator());
  require(from.send(out, 1), "a new channel to have room");
  require(drive({&from, &to},
                [&] { return to.callers.size() > callers && to.channels[to.callers.back()].received == 1; }),
          "a new channel to be accepted");
  return {out, to.callers.back()};
}

void expect_service(const Daemon& daemon) {
  constexpr std::uint64_t total = 100'000;
  Probe sender(daemon);
  Probe receiver(daemon);
  const ChannelId out = connect(sender, receiver).first;
  require(drive({&sender, &receiver},
                [&] { return sender.send_up_to(out, total) && receiver.received == total; }),
          "the daemon to carry records");
}

bool settles_at(const Daemon& daemon, std::string_view metric, double value) {
  return eventually([&] { return daemon.metric(metric) == value; });
}

int rounds(const char* variable, int usually) {
  const auto text = environment(variable);
  return text ? std::stoi(*text) : usually;
}

Memory memory_of(Probe& probe, std::size_t size, bool allocated) {
  if (allocated) return probe->allocate(size);
  const auto bytes = std::make_shared<std::vector<std::byte>>(size);
  return {std::shared_ptr<std::byte>(bytes, bytes->data()), size};
}

std::string proc_path(const Daemon& daemon, std::string_view name) {
  return fmt::format("/proc/{}/{}", daemon.process().pid(), name);
}

std::ptrdiff_t count_descriptors(const Daemon& daemon) {
  return std::distance(std::filesystem::directory_iterator(proc_path(daemon, "fd")), {});
}

long anonymous_kib(const Daemon& daemon) {
  const std::string status = read_file(proc_path(daemon, "status"));
  return std::stol(status.substr(status.find(':', status.find("RssAnon")) + 1));
}

void expect_nothing_held(const Daemon& daemon) {
  for (const char* metric : {"sluice_clients", "sluice_channels", "sluice_blocks_in_use",
                             "sluice_shared_bytes", "sluice_fragments_in_use"}) {
    EXPECT_TRUE(settles_at(daemon, metric, 0)) << metric;
  }
  EXPECT_TRUE(eventually(
      [&] { return find_metric(daemon.metrics(), "sluice_user_buffered_bytes").value_or(0) == 0; }));
  EXPECT_TRUE(eventually(
      [&] { return read_file(proc_path(daemon, "maps")).find("memfd:sluice") == std::string::npos; }));
}

}  // namespace sluice::test
