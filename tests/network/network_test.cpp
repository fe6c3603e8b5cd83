// What networks do to real processes, on two hosts of the test's own.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <deque>
#include <iostream>
#include <thread>

#include "sluice/sluice.hpp"
#include "tests/support/support.hpp"

namespace sluice::test {
namespace {

using namespace std::chrono_literals;
using Payload = std::vector<std::byte>;

constexpr std::size_t largest = 256 << 10;
constexpr Tag compute{1ULL << 40U};  // the server then makes no call for two timeouts
// A loaded machine may keep a process waiting for a good part of this.
constexpr std::chrono::milliseconds short_timeout = 1s;

// Sends every message back to where it came from, in the order of arrival.
void serve(const Options& options) {
  Endpoint endpoint(options);
  endpoint.publish("echo");
  std::cout << "ready" << std::endl;
  std::vector<Payload> slots(64, Payload(largest));
  for (std::size_t slot = 0; slot < slots.size(); ++slot)
    endpoint.post_receive(Context{slot}, any_peer, any_tag, slots[slot]);
  for (Completion done; endpoint.wait({&done, 1}) != 0;) {
    Payload& slot = slots[static_cast<std::size_t>(done.context)];
    if (done.kind == Completion::Kind::departure) {
      std::cout << "departure" << std::endl;
    } else if (done.kind == Completion::Kind::receive && done.status.ok()) {
      std::cout << (done.status.size == 13 ? "thirteen\n" : "") << std::flush;
      if (done.status.tag == compute) std::this_thread::sleep_for(2 * short_timeout);
      endpoint.post_send(done.context, done.status.peer, done.status.tag, {slot.data(), done.status.size});
    } else {
      endpoint.post_receive(done.context, any_peer, any_tag, slot);
    }
  }
}

Payload message(std::uint64_t number) {
  Payload bytes(std::array<std::size_t, 5>{8, 1000, largest, 0, 20'000}[number % 5]);
  for (std::size_t at = 0; at < bytes.size(); at += 61) bytes[at] = static_cast<std::byte>(number + at / 61);
  return bytes;
}

// Has `count` messages echoed, eight at a time, so both directions are busy. `midway` runs with some under
// way.
void echo(
    Endpoint& endpoint, Peer server, std::uint64_t count, const std::function<void()>& midway = [] {}) {
  struct Trip {
    Payload out;
    Payload back;
    Request send;
    Request receive;
  };
  std::deque<Trip> trips;
  for (std::uint64_t number = 0; number < count || !trips.empty(); ++number) {
    if (number < count) {
      Trip& trip = trips.emplace_back(Trip{message(number), Payload(largest)});
      trip.receive =
          endpoint.receive(server, Tag{number}, trip.back, std::chrono::steady_clock::now() + patience);
      trip.send = endpoint.send(server, Tag{number}, trip.out);
    }
    if (number == count / 2) midway();
    if (number < count && trips.size() < 8) continue;
    const Status status = trips.front().receive.wait();
    ASSERT_EQ(status.error, Errc::ok);
    trips.front().back.resize(status.size);
    ASSERT_TRUE(trips.front().back == trips.front().out);
    ASSERT_EQ(trips.front().send.wait().error, Errc::ok);
    trips.pop_front();
  }
}

class Network : public testing::Test {
 protected:
  void SetUp() override {
    SLUICE_REQUIRE_NAMESPACES();
    hosts.emplace();
    // So that a firewall rule sees single frames.
    for (const Host* host : {&hosts->a, &hosts->b})
      host->run({"ethtool", "-K", "wire", "tx-udp-segmentation", "off"});
  }

  void add_spare_rail() {
    join(hosts->a, hosts->b, {.name = "spare", .address_a = "10.78.0.1/24", .address_b = "10.78.0.2/24"});
    options.rails.emplace_back("udp:spare");
  }

  void start_server() {
    Options listening = options;
    listening.port = default_port;
    server.emplace(Process::fork([listening] { serve(listening); }, {.host = &hosts->b}));
    ASSERT_TRUE(server->wait_for_output("ready")) << server->err();
  }

  void connect() {
    const auto visit = hosts->a.enter();
    client.emplace(options);
    peer = client->resolve(fmt::format("{}/echo", TwoHosts::ip_b));
  }

  void start() {
    start_server();
    connect();
  }

  // The client goes through a daemon, whose metrics show what its engine did.
  void start_with_daemon(const Command& arguments = {"--rail", "udp:wire"}) {
    start_server();
    daemon.emplace(arguments, Launch{.host = &hosts->a});
    options = {.socket = daemon->socket(), .same_host = false};
    connect();
  }

  [[nodiscard]] Process fork_client(const std::function<void(Endpoint&, Peer)>& body) const {
    return Process::fork(
        [&] {
          Endpoint endpoint(options);
          body(endpoint, endpoint.resolve(fmt::format("{}/echo", TwoHosts::ip_b)));
        },
        {.host = &hosts->a});
  }

  static void drop(const Host& host, std::string_view hook, std::string_view which) {
    host.run(
        {"nft",
         fmt::format("add table ip faults; add chain ip faults {0} {{ type filter hook {0} priority 0; }}; "
                     "add rule ip faults {0} {1} drop",
                     hook, which)});
  }
  static void heal(const Host& host) { host.run({"nft", "delete table ip faults"}); }

  Options options{.rails{"udp:wire"}, .same_host = false};
  std::optional<TwoHosts> hosts;
  std::optional<Process> server;
  std::optional<Daemon> daemon;
  std::optional<Endpoint> client;
  Peer peer{};
};

TEST_F(Network, LossRepeatsReorderingAndBitFlipsAreMendedOnUdpAndDpdk) {
  for (const std::string driver : {"udp", "dpdk"}) {
    options.rails = {driver + ":wire,loss=2%,duplicate=2%,reorder=2%,corrupt=1%"};
    server.reset();
    start_server();
    const Outcome outcome = fork_client([](Endpoint& endpoint, Peer echoer) {
                              echo(endpoint, echoer, 100);
                              EXPECT_GT(endpoint.statistics().frames_retransmitted, 20U);
                            }).wait();
    EXPECT_TRUE(outcome.ok()) << driver << outcome;
  }
}

TEST_F(Network, BothSidesConnectingAtOnceMakeOneConnection) {
  const std::array<Daemon, 2> daemons{Daemon({"--rail", "udp:wire"}, {.host = &hosts->a}),
                                      Daemon({"--rail", "udp:wire"}, {.host = &hosts->b})};
  std::array ends{Endpoint({.socket = daemons[0].socket(), .same_host = false}),
                  Endpoint({.socket = daemons[1].socket(), .same_host = false})};
  for (const Host* host : {&hosts->a, &hosts->b}) drop(*host, "input", "meta l4proto udp");
  std::array sends{ends[0].send(ends[0].connect(ends[1].address()), Tag{}, {}),
                   ends[1].send(ends[1].connect(ends[0].address()), Tag{}, {})};
  for (const Host* host : {&hosts->a, &hosts->b}) heal(*host);
  for (Request& send : sends) EXPECT_EQ(send.wait().error, Errc::ok);
  for (const Daemon& each : daemons) EXPECT_EQ(each.metric("sluice_connections"), 1);
}

TEST_F(Network, ASenderWaitsForAListenerThatStartsLate) {
  const Process early = fork_client([](Endpoint& endpoint, Peer echoer) { echo(endpoint, echoer, 5); });
  std::this_thread::sleep_for(200ms);
  start_server();
  EXPECT_TRUE(early.wait().ok()) << early.wait();
}

TEST_F(Network, ARestartAtTheSameAddressFailsOldOperationsAndTakesNewOnes) {
  start();
  echo(*client, peer, 5);
  server->signal(SIGSTOP);
  const Payload bytes(largest);
  Request old = client->send(peer, Tag{}, bytes);
  server.reset();
  start_server();
  EXPECT_EQ(old.wait().error, Errc::peer_died);
  echo(*client, client->resolve(fmt::format("{}/echo", TwoHosts::ip_b)), 5);
}

TEST_F(Network, ADeathInMidMessageIsReportedWithItsPeer) {
  options.timeout = short_timeout;
  start();
  echo(*client, peer, 5);
  drop(hosts->b, "input", "ip length 1500");
  const Payload bytes(largest);
  Request send = client->send(peer, Tag{}, bytes);
  server.reset();
  const std::optional<Status> status = send.wait_until(std::chrono::steady_clock::now() + 10 * short_timeout);
  ASSERT_TRUE(status);
  EXPECT_EQ(status->error, Errc::peer_unreachable);
  EXPECT_EQ(status->peer, peer);
}

TEST_F(Network, APeerThatComputesPastTheTimeoutStaysConnected) {
  options.timeout = short_timeout;
  start();
  EXPECT_EQ(client->send(peer, compute, {}).wait().error, Errc::ok);
  EXPECT_EQ(client->receive(peer, compute, {}).wait().error, Errc::ok);
}

TEST_F(Network, AJobThatWasSuspendedPastTheTimeoutCarriesOn) {
  options.timeout = short_timeout;
  start_server();
  const Process job = fork_client([&](Endpoint& endpoint, Peer echoer) {
    echo(endpoint, echoer, 50, [&] {
      server->signal(SIGSTOP);
      std::cout << "suspended" << std::endl;
      raise(SIGSTOP);
    });
    EXPECT_LT(endpoint.statistics().frames_retransmitted, endpoint.statistics().frames_sent / 10);
  });
  ASSERT_TRUE(job.wait_for_output("suspended"));
  std::this_thread::sleep_for(2 * short_timeout);
  server->signal(SIGCONT);
  job.signal(SIGCONT);
  EXPECT_TRUE(job.wait().ok()) << job.wait();
}

TEST_F(Network, BothLearnOfAOneWayCutAndWhatFailedIsNeverDelivered) {
  options.timeout = short_timeout;
  start();
  echo(*client, peer, 5);
  drop(hosts->b, "input", "meta l4proto udp");
  const Payload doomed(13);
  EXPECT_EQ(client->send(peer, Tag{}, doomed, {.delivered = true}).wait().error, Errc::peer_unreachable);
  EXPECT_TRUE(server->wait_for_output("departure"));
  heal(hosts->b);
  peer = client->resolve(fmt::format("{}/echo", TwoHosts::ip_b));
  echo(*client, peer, 5);
  EXPECT_EQ(server->out().find("thirteen"), std::string::npos);
}

TEST_F(Network, SendsThatTheKernelRefusesAreCountedAndMadeUpFor) {
  start_with_daemon();
  drop(hosts->a, "output", "meta l4proto udp numgen inc mod 10 0");
  echo(*client, peer, 50);
  EXPECT_GT(daemon->metric("sluice_retransmitted_frames_total"), 0);
  EXPECT_THAT(daemon->metrics(), testing::ContainsRegex(R"(cause="send_failure"[^ ]* [1-9])"));
  const std::string log = daemon->process().err();
  EXPECT_NE(log.find("not permitted"), std::string::npos) << log;
  EXPECT_EQ(log.find("not permitted"), log.rfind("not permitted")) << log;
}

TEST_F(Network, AWayThatDropsEverythingIsLeftForAnotherSourcePort) {
  start_with_daemon();
  echo(*client, peer, 50, [&] {
    for (const Host* host : {&hosts->a, &hosts->b})
      drop(*host, "input", fmt::format("udp sport {}", default_port));
  });
  EXPECT_GT(daemon->metric("sluice_port_changes_total"), 0);
}

TEST_F(Network, TrafficFlowsAtTheSmallerMtuOfTheEndsOrOfAHop) {
  hosts->b.run({"ip", "link", "set", "wire", "mtu", "1400"});
  start_with_daemon();
  echo(*client, peer, 20);
  for (const Host* host : {&hosts->a, &hosts->b}) drop(*host, "input", "meta l4proto udp ip length > 1000");
  echo(*client, peer, 20);
  EXPECT_GT(daemon->metric("sluice_mtu_reductions_total"), 0);
}

TEST_F(Network, ManySendersAllGetThroughToOneReceiver) {
  start_server();
  std::vector<Process> senders;
  while (senders.size() < 6)
    senders.push_back(fork_client([](Endpoint& endpoint, Peer echoer) { echo(endpoint, echoer, 50); }));
  for (const Process& sender : senders) EXPECT_TRUE(sender.wait().ok()) << sender.wait();
}

// It prints the longest wait, which is the time to fail over if the machine is otherwise idle.
TEST_F(Network, EveryMessageReturnsInOrderWhileEitherRailFallsSilent) {
  add_spare_rail();
  for (const std::string link : {"wire", "spare"}) {
    server.reset();
    start();
    std::atomic<int> trips = 0;
    std::chrono::steady_clock::duration longest{};
    std::jthread traffic([&](const std::stop_token& stop) {
      for (; !stop.stop_requested() && !HasFailure(); ++trips) {
        const auto began = std::chrono::steady_clock::now();
        echo(*client, peer, 5);
        if (trips >= 10) longest = std::max(longest, std::chrono::steady_clock::now() - began);
      }
    });
    const auto goes_on = [&] { return eventually([&, from = trips.load()] { return trips > from + 20; }); };
    EXPECT_TRUE(goes_on());
    drop(hosts->b, "input", "iifname " + link);
    EXPECT_TRUE(goes_on());
    traffic = {};
    heal(hosts->b);
    fmt::print("without {}, the longest wait was {:.1f} ms\n", link,
               std::chrono::duration<double, std::milli>(longest).count());
  }
}

TEST_F(Network, AConnectionIsMadeThoughTheRailThatItsAddressNamesIsDown) {
  add_spare_rail();
  const auto open_on = [&](const Host& host) {
    const auto visit = host.enter();
    return Endpoint(options);
  };
  Endpoint from = open_on(hosts->a);
  const Endpoint to = open_on(hosts->b);
  hosts->b.run({"ip", "link", "set", "wire", "down"});
  EXPECT_EQ(from.send(from.connect(to.address()), Tag{}, {}, {.delivered = true}).wait().error, Errc::ok);
}

TEST_F(Network, TrafficLeavesARailThatGoesDownAndReturnsToIt) {
  add_spare_rail();
  start_with_daemon({"--rail", "udp:wire", "--rail", "udp:spare"});
  const auto echo_until_down = [&](double paths) {
    return eventually([&] {
      echo(*client, peer, 10);
      return HasFailure() || daemon->metric("sluice_paths_down") == paths;
    });
  };
  for (const std::string link : {"wire", "spare"}) {
    echo(*client, peer, 50, [&] { hosts->b.run({"ip", "link", "set", link, "down"}); });
    ASSERT_TRUE(echo_until_down(1));
    hosts->b.run({"ip", "link", "set", link, "up"});
    ASSERT_TRUE(echo_until_down(0));
  }
  EXPECT_GE(daemon->metric("sluice_rejoins_total"), 2);
}

}  // namespace
}  // namespace sluice::test
