// A new daemon takes over from a running one, and clients see only a pause.
#include <gmock/gmock.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <atomic>
#include <filesystem>
#include <list>
#include <random>
#include <thread>

#include "client/daemon/call.hpp"
#include "mgmt/succession.hpp"
#include "sluice/endpoint.hpp"
#include "tests/daemon/probe.hpp"
#include "tests/support/network.hpp"

namespace sluice::test {
namespace {

using mgmt::Counterpart;
using testing::HasSubstr;

// Checks messages, puts, gets and atomics of every size between two endpoints, for as long as it lives.
class Workload {
 public:
  Workload(const Daemon& near, const Daemon& far)
      : origin_({.socket = near.socket(), .same_host = false}),
        target_({.socket = far.socket(), .same_host = false}) {}

  // Whether more rounds came to pass, all without an error.
  bool advances() const {
    const std::uint64_t wanted = rounds_ + 2;
    return eventually([&] { return rounds_ >= wanted || testing::Test::HasFailure(); }) &&
           !testing::Test::HasFailure();
  }

 private:
  static constexpr std::size_t lanes = 12;
  static constexpr std::size_t largest = 300'000;

  void run(const std::stop_token& stop) {
    const Peer peer = origin_.connect(target_.address());
    const Memory window = target_.allocate(largest);
    const Memory counter = target_.allocate(sizeof(std::uint64_t));
    const Region exposed = target_.expose(view(window));
    const Region counted = target_.expose(view(counter));
    const Memory out = origin_.allocate(lanes * largest);
    const Memory in = target_.allocate(lanes * largest);
    std::vector<std::byte> staged(2 * lanes * largest);
    for (; !stop.stop_requested() && !testing::Test::HasFailure(); ++rounds_) {
      const bool shared = rounds_ % 2 == 0;
      exchange(peer, shared ? view(out) : std::span(staged).first(out.size()),
               shared ? view(in) : std::span(staged).last(in.size()));
      access({peer, exposed.key()}, view(out));
      std::uint64_t before = 0;
      ASSERT_EQ(origin_.atomic<std::uint64_t>({peer, counted.key()}, Op::add, 1, &before).wait().error,
                Errc::ok);
      ASSERT_EQ(before, rounds_);
    }
  }

  std::size_t any_size() { return 1 + random_() % (largest >> random_() % 12); }

  // One tag throughout, so that only the order pairs them.
  void exchange(Peer peer, MutableBytes out, MutableBytes in) {
    std::vector<Request> sends;
    std::vector<Request> receives;
    std::array<std::size_t, lanes> sizes{};
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      const MutableBytes message = out.subspan(lane * largest, sizes[lane] = any_size());
      fill_pattern(message, rounds_ * lanes + lane);
      sends.push_back(origin_.send(peer, Tag{1}, message));
      receives.push_back(target_.receive(any_peer, Tag{1}, in.subspan(lane * largest, largest)));
    }
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      const Status status = receives[lane].wait();
      ASSERT_EQ(status.error, Errc::ok);
      ASSERT_EQ(status.size, sizes[lane]);
      ASSERT_TRUE(has_pattern(in.subspan(lane * largest, status.size), rounds_ * lanes + lane));
      ASSERT_EQ(sends[lane].wait().error, Errc::ok);
    }
  }

  void access(const Target& target, MutableBytes scratch) {
    const std::size_t size = any_size();
    fill_pattern(scratch.first(size), rounds_);
    ASSERT_EQ(origin_.put(target, scratch.first(size)).wait().error, Errc::ok);
    ASSERT_EQ(origin_.get(target, scratch.last(size)).wait().error, Errc::ok);
    ASSERT_TRUE(has_pattern(scratch.last(size), rounds_));
  }

  Endpoint origin_;
  Endpoint target_;
  std::mt19937 random_{5};
  std::atomic<std::uint64_t> rounds_ = 0;
  std::jthread thread_{[this](const std::stop_token& stop) { run(stop); }};
};

struct Layout {
  std::string name;
  std::string rail_a;
  std::string rail_b;
  Command more;
};

void PrintTo(const Layout& layout, std::ostream* out) { *out << layout.name; }

std::vector<Layout> layouts() {
  const auto own = [](const std::string& name, const std::string& a, const std::string& b,
                      const Command& more = {}) {
    return Layout{name, "dpdk:net_" + a + "@10.77.0.11/24", "dpdk:net_" + b + "@10.77.0.12/24", more};
  };
  const std::string lossy = "udp:wire,loss=2%,reorder=2%,duplicate=2%";
  return {{"udp", "udp:wire", "udp:wire", {"--user", "65534"}},
          {"lossy", lossy, lossy},
          {"two_cores", "udp:wire", "udp:wire", {"--cores"}},
          {"af_packet", "dpdk:wire", "dpdk:wire", {"--user", "65534"}},
          {"two_rails", "dpdk:wire", "dpdk:wire", {"--rail", "udp:spare"}},
          own("af_xdp", "af_xdp0,iface=wire", "af_xdp0,iface=wire"),
          own("memif", "memif0,role=server,socket=LINK", "memif0,role=client,socket=LINK")};
}

class Takeover : public testing::TestWithParam<Layout> {
 protected:
  void SetUp() override {
    SLUICE_REQUIRE_NAMESPACES();
    SLUICE_REQUIRE_TWO_CORES();
    hosts.emplace();
    join(hosts->a, hosts->b, {"spare", "10.78.0.1/24", "10.78.0.2/24"});
    const bool one_host = GetParam().name == "memif";
    near.emplace(arguments(GetParam().rail_a), Launch{.host = &hosts->a});
    far.emplace(arguments(GetParam().rail_b), Launch{.host = one_host ? &hosts->a : &hosts->b});
  }

  [[nodiscard]] Command arguments(std::string rail) const {
    if (const std::size_t at = rail.find("LINK"); at != std::string::npos)
      rail.replace(at, 4, directory / "link");
    Command all{"--rail", rail};
    all.insert(all.end(), GetParam().more.begin(), GetParam().more.end());
    if (all.back() == "--cores") all.push_back(two_cores());
    return all;
  }

  TempDir directory;
  std::optional<TwoHosts> hosts;
  std::optional<Daemon> near;
  std::optional<Daemon> far;
};

INSTANTIATE_TEST_SUITE_P(Rails, Takeover, testing::ValuesIn(layouts()), testing::PrintToStringParamName());

TEST_P(Takeover, TrafficOfEveryKindGoesOnThroughItAndThroughOneThatFails) {
  const Workload across(*near, *far);
  const Workload within(*near, *near);
  std::vector<double> pauses;
  for (int round = 0; round < rounds("SLUICE_TAKEOVERS", 2); ++round) {
    ASSERT_TRUE(across.advances() && within.advances());
    pauses.push_back((round % 2 == 0 ? near : far)->take_over());
  }
  std::ranges::sort(pauses);
  fmt::print("pauses: median {} ms, longest {} ms\n", pauses[pauses.size() / 2], pauses.back());

  {
    Counterpart old = Counterpart::call_predecessor(far->socket());
    old.receive<mgmt::Terms>();
    old.say(Counterpart::Word::begin);
    EXPECT_EQ(old.receive<mgmt::Estate>().document.callers.size(), 1);
  }
  EXPECT_TRUE(
      far->process().wait_for_output("carrying on, since the takeover failed: the new daemon hung up"));
  EXPECT_TRUE(across.advances() && within.advances()) << far->process().err();
  far->take_over();
  EXPECT_TRUE(across.advances());
}

TEST(Succession, WhateverWasWaitingGoesOnWaiting) {
  Daemon near;
  Daemon far;
  const Daemon frozen;
  Probe sender(near);
  Probe stalled(far);
  Probe distant(frozen);
  stalled->publish("kept", "", Cookie{1});
  sender->lookup(stalled->locator().net(), "later", "", patience, Cookie{2});
  client::DaemonCall visitor(near.socket());

  // Its ring, the engine that holds records for it, and the sender's queue are all full.
  const ChannelId stuck = connect(sender, stalled).first;
  ASSERT_TRUE(eventually([&] {
    sender->poll();
    const std::uint64_t before = sender.channels[stuck].sent;
    return !sender.send_up_to(stuck, 8 * mebibyte) && sender.channels[stuck].sent == before &&
           sender.channels[stuck].sent > ipc::client_limit::channel_bytes + (128 << 10);
  }));
  sender->close(stuck, Errc::peer_closed);
  frozen.process().signal(SIGSTOP);
  const ChannelId unopened = sender->open(distant->locator());
  ASSERT_TRUE(eventually([&] {
    sender->poll();
    return sender.send(unopened, 10);
  }));
  {
    Probe gone(near);
    gone.send(gone->open(distant->locator()), 100);
    gone->poll();
  }
  sender->poll();

  for (int round = 0; round < 2; ++round) {
    near.take_over();
    far.take_over();
  }
  frozen.process().signal(SIGCONT);
  stalled->publish("later", "", Cookie{3});
  sender->lookup(stalled->locator().net(), "kept", "", patience, Cookie{4});
  ASSERT_TRUE(drive({&sender, &stalled, &distant}, [&] {
    return stalled.ended == 1 && sender.answers.size() == 2 && distant.received == 110 && distant.ended == 1;
  }));
  EXPECT_EQ(stalled.received, sender.channels[stuck].sent);
  EXPECT_EQ(sender.answers[Cookie{2}].locator.endpoint, stalled->locator().endpoint);
  EXPECT_EQ(sender.answers[Cookie{4}].locator.endpoint, stalled->locator().endpoint);
  EXPECT_THAT(visitor.ask({}).text, HasSubstr("version"));
}

TEST(Succession, WhatInheritedClientsHeldIsReturnedWhenTheyGo) {
  Daemon daemon({"--user", std::to_string(geteuid())});
  const auto descriptors = count_descriptors(daemon);
  {
    std::list<Probe> clients;
    std::vector<Memory> blocks;
    while (clients.size() < static_cast<std::size_t>(rounds("SLUICE_CLIENTS", 20))) {
      blocks.push_back(clients.emplace_back(daemon)->allocate(mebibyte));
      connect(clients.back(), clients.front());
    }
    fmt::print("pause: {} ms\n", daemon.take_over());
    EXPECT_EQ(daemon.metric("sluice_clients"), clients.size());
    EXPECT_EQ(daemon.metric("sluice_shared_bytes"), clients.size() * mebibyte);
  }
  expect_nothing_held(daemon);
  EXPECT_TRUE(eventually([&] { return count_descriptors(daemon) <= descriptors; }));
  EXPECT_TRUE(daemon.process().stop().ok());
  EXPECT_FALSE(std::filesystem::exists(daemon.socket()));
}

TEST(Succession, SuccessorThatStallsIsGivenUpAndCannotThenServe) {
  Daemon daemon;
  const Workload workload(daemon, daemon);
  Counterpart old = Counterpart::call_predecessor(daemon.socket());
  old.receive<mgmt::Terms>();
  EXPECT_TRUE(workload.advances());
  EXPECT_THAT(run(daemon.successor()).err, HasSubstr("another process is taking over"));
  old.say(Counterpart::Word::begin);
  old.receive<mgmt::Estate>();
  EXPECT_TRUE(daemon.process().wait_for_output("the new daemon did not answer in time"));
  EXPECT_TRUE(workload.advances());
  EXPECT_THROW(old.say(Counterpart::Word::ready), Error);
}

TEST(Succession, MismatchIsRefusedByNameAndDisturbsNothing) {
  Daemon daemon;
  const Workload workload(daemon, daemon);
  const auto refusal = [&](std::uint32_t protocol, std::uint64_t state) {
    return [=, &daemon] {
      client::DaemonCall(daemon.socket()).ask({protocol, ipc::Request::Kind::takeover, state});
    };
  };
  EXPECT_THAT(refusal(0, mgmt::estate_version),
              testing::ThrowsMessage<Error>(HasSubstr("of the client protocol, and the new daemon has 0")));
  EXPECT_THAT(refusal(ipc::daemon_protocol_version, 0),
              testing::ThrowsMessage<Error>(HasSubstr("of the takeover state, and the new daemon has 0")));

  const auto failure_of = [](const Command& command) {
    const Outcome outcome = run(command);
    EXPECT_EQ(outcome.exit_code, 1) << outcome;
    return outcome.err;
  };
  EXPECT_THAT(failure_of(daemon.successor({"--rail", "udp:other", "--background"})),
              HasSubstr("cannot change the rails from udp:lo to udp:lo udp:other"));
  EXPECT_THAT(failure_of(daemon.successor({"--socket-mode", "0600"})),
              HasSubstr("cannot change the socket's owner and mode"));
  EXPECT_THAT(failure_of({built("bin/sluiced"), "--takeover", "--socket", daemon.socket() + "2"}),
              HasSubstr("there is no daemon to take over"));
  EXPECT_TRUE(workload.advances());
  daemon.take_over();
}

TEST(Succession, UserThatTheDaemonBecameMayNotTakeOver) {
  if (geteuid() != 0) SLUICE_SKIP("becoming another user needs root");
  Daemon daemon({"--user", "65534"});
  daemon.take_over();
  ASSERT_EQ(chmod(std::filesystem::path(daemon.socket()).parent_path().c_str(), 0755), 0);
  const Process other = Process::fork([&] {
    ASSERT_EQ(setuid(65534), 0);
    EXPECT_THAT([&] { Counterpart::call_predecessor(daemon.socket()); },
                testing::ThrowsMessage<Error>(HasSubstr("only root or the user who started it")));
  });
  EXPECT_TRUE(other.wait().ok()) << other.wait();
}

TEST(Succession, ReloadReturnsOnceTheServiceManagerKnowsTheNewProcess) {
  const TempDir directory;
  const Fd manager(socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0));
  const auto name = ipc::SocketName::path(directory / "notify");
  ASSERT_EQ(bind(manager.get(), name.address(), name.length()), 0);
  const auto notice = [&] {
    std::array<char, 64> text{};
    recv(manager.get(), text.data(), text.size() - 1, 0);
    return std::string(text.data());
  };
  const Launch launch{.environment{{"NOTIFY_SOCKET", directory / "notify"}}};
  const Daemon daemon({"--user", std::to_string(geteuid())}, launch);
  EXPECT_EQ(notice(), "READY=1");

  const Outcome reload = run(daemon.successor({"--background"}), launch);
  ASSERT_TRUE(reload.ok()) << reload;
  const std::string main_process = notice();
  ASSERT_THAT(main_process, testing::StartsWith("MAINPID="));
  const pid_t successor = std::stoi(main_process.substr(main_process.find('=') + 1));
  EXPECT_TRUE(daemon.process().wait().ok());
  EXPECT_THAT(client::query_status(daemon.socket()), HasSubstr(fmt::format(R"("pid":{},)", successor)));
  ASSERT_EQ(kill(successor, SIGTERM), 0);
  EXPECT_TRUE(eventually([&] { return !std::filesystem::exists(daemon.socket()); }));
}

}  // namespace
}  // namespace sluice::test
