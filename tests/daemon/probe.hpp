// A client of a daemon that sends a known pattern, checks what it gets, and remembers what it is told.
#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "client/daemon/daemon_route.hpp"
#include "tests/support/daemon.hpp"

namespace sluice::test {

inline constexpr std::size_t mebibyte = 1 << 20;

void fill_pattern(MutableBytes bytes, std::uint64_t offset = 0);
bool has_pattern(Bytes bytes, std::uint64_t offset = 0);

class Probe final : public ChannelListener {
 public:
  struct Channel {
    std::uint64_t sent = 0;
    std::uint64_t received = 0;
    Errc end = Errc::ok;
  };
  struct Answer {
    Errc error;
    Locator locator;
  };

  explicit Probe(const Daemon& daemon) : route_(client::attach_to_daemon(daemon.socket(), *this)) {}

  HomeRoute* operator->() const { return route_.get(); }

  // The next bytes of the pattern, as one record. False while the channel is full.
  bool send(ChannelId channel, std::size_t size);
  // Sends until the channel has carried `total` bytes or is full. Returns whether it has.
  bool send_up_to(ChannelId channel, std::uint64_t total);

  std::map<ChannelId, Channel> channels;
  std::vector<ChannelId> callers;  // the channels that peers opened
  std::uint64_t received = 0;
  std::size_t ended = 0;
  std::set<Cookie> transfers_done;
  std::map<Cookie, Answer> answers;

 private:
  void accepted(ChannelId channel, EndpointId /*peer*/) override { callers.push_back(channel); }
  std::size_t deliver(ChannelId channel, Bytes bytes) override;
  void closed(ChannelId channel, Errc cause) override;
  void filled(Cookie sink) override;
  void pushed(Cookie push) override { filled(push); }
  void answered(Cookie question, Errc error, const Locator& locator) override {
    answers[question] = {error, locator};
  }

  std::unique_ptr<HomeRoute> route_;
};

// Polls the probes, and sleeps on their doorbells, until `done`. False if that takes too long, as it does
// after a lost wake-up.
[[nodiscard]] bool drive(const std::vector<Probe*>& probes, const std::function<bool()>& done);

// Both ends of a new channel, which has carried one byte.
std::pair<ChannelId, ChannelId> connect(Probe& from, Probe& to);

// Two new clients exchange records.
void expect_service(const Daemon& daemon);

// Whether the metric comes to have that value.
[[nodiscard]] bool settles_at(const Daemon& daemon, std::string_view metric, double value);

// How often to repeat something: `usually`, unless that environment variable asks for a full-size run.
int rounds(const char* variable, int usually);

// From the daemon, or ordinary.
Memory memory_of(Probe& probe, std::size_t size, bool allocated);
inline MutableBytes view(const Memory& memory) { return {memory.data(), memory.size()}; }

// What the kernel says of the daemon.
std::string proc_path(const Daemon& daemon, std::string_view name);
std::ptrdiff_t count_descriptors(const Daemon& daemon);
long anonymous_kib(const Daemon& daemon);

void expect_nothing_held(const Daemon& daemon);

}  // namespace sluice::test
