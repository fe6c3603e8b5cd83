// Meeting peers, settings, forks and deaths.
#include <gmock/gmock.h>
#include <unistd.h>

#include "tests/api/every_route.hpp"
#include "tests/support/network.hpp"

namespace sluice::test {
namespace {

using testing::HasSubstr;

// "code: text" of the Error that `action` throws.
std::string failure_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return std::string(describe(error.code())) + ": " + error.what();
  }
  return "no error";
}

TEST(Names, LeadToTheirPublisherUntilWithdrawn) {
  const std::uint16_t port = free_port();
  const std::string node = "127.0.0.1:" + std::to_string(port);
  Endpoint client({.rails = {"udp:lo"}, .timeout = 500ms});
  EXPECT_THAT(failure_of([&] { client.resolve(node + "/echo"); }), HasSubstr("nothing answers at " + node));

  Endpoint server({.rails = {"udp:lo"}, .port = port});
  server.publish("echo");
  server.publish("private/name", "sesame");
  EXPECT_THAT(failure_of([&] { server.publish("echo"); }), HasSubstr("already published"));
  EXPECT_EQ(client.resolve(node + "/echo"), client.connect(server.address()));
  EXPECT_EQ(client.resolve(node + "/private/name", "sesame"), client.connect(server.address()));
  EXPECT_THAT(failure_of([&] { client.resolve(node + "/private/name"); }), HasSubstr("token is wrong"));
  server.unpublish("echo");
  EXPECT_THAT(failure_of([&] { client.resolve(node + "/echo"); }), HasSubstr("nothing is published"));
  EXPECT_THAT(failure_of([&] { client.resolve("no\nslash"); }),
              HasSubstr(R"("no\nslash" is not HOST[:PORT]/NAME)"));
  EXPECT_THAT(failure_of([&] { server.publish(std::string(129, 'x')); }), HasSubstr("1 to 128 bytes"));
}

TEST(Names, AreFoundAtTheWellKnownPortWhateverTheEnginesOwn) {
  SLUICE_REQUIRE_NAMESPACES();
  const Host host;
  const auto visit = host.enter();
  Endpoint server({.rails = {"udp:lo"}});
  Endpoint client({.rails = {"udp:lo"}, .same_host = false});
  server.publish("echo");
  EXPECT_TRUE(client.send(client.resolve("localhost/echo"), Tag{}, {}).wait().ok());
  EXPECT_THAT(failure_of([&] { client.publish("other"); }),
              HasSubstr("something else answers on 127.0.0.1:7733"));
}

TEST(Addresses, SurviveTheirTextFormAndNothingElseIsOne) {
  const Address address = Endpoint({.rails = {"udp:lo"}}).address();
  EXPECT_EQ(Address::parse(address.to_string()), address);
  EXPECT_EQ(Address::from_bytes(address.bytes()), address);
  EXPECT_THROW(Address::parse(address.to_string().substr(1)), Error);
  EXPECT_THROW(Address::from_bytes(Payload(Address::size)), Error);
}

TEST(Settings, AWrongVariableIsNamedWithItsRemedy) {
  for (const auto& [name, value, remedy] :
       std::vector<std::array<std::string, 3>>{{"SLUICE_TIMEOUT", "soon", "number of seconds"},
                                               {"SLUICE_TIMEOUT", "-1", "number of seconds"},
                                               {"SLUICE_TIMEOUT", "nan", "number of seconds"},
                                               {"SLUICE_SAME_HOST", "maybe", "on or off"},
                                               {"SLUICE_PORTS", "9-2", "range such as"},
                                               {"SLUICE_SOCKET", "/no/such/daemon", "no daemon answers"}}) {
    const auto named = testing::AllOf(HasSubstr(value), HasSubstr(remedy));
    const Outcome outcome =
        Process::fork([&] { EXPECT_THAT(failure_of([] { const Endpoint endpoint; }), named); },
                      {.environment{{name, value}}})
            .wait();
    EXPECT_TRUE(outcome.ok()) << outcome;
  }
}

TEST(Settings, VariablesMayHaveBlanksAndAnyCase) {
  const auto body = [] {
    Endpoint a;
    Endpoint b;
    const Peer peer = a.connect(b.address());
    EXPECT_TRUE(a.send(peer, Tag{}, std::string_view("hello")).wait().ok());
    EXPECT_EQ(a.carrier(peer), "udp");
  };
  const Outcome outcome = Process::fork(body, {.environment{{"SLUICE_SAME_HOST", "OFF\r"},
                                                            {"SLUICE_RAILS", " udp:lo\r\n"},
                                                            {"SLUICE_TIMEOUT", " 30.5 "}}})
                              .wait();
  EXPECT_TRUE(outcome.ok()) << outcome;
}

class Processes : public EveryRoute {
 protected:
  // An embedded peer's death is known only by its silence.
  [[nodiscard]] Options watchful() const {
    Options chosen = options(0);
    chosen.timeout = 2s;
    return chosen;
  }
  [[nodiscard]] static Errc death() {
    return GetParam() == Way::embedded ? Errc::peer_unreachable : Errc::peer_died;
  }
};
SLUICE_ON_EVERY_ROUTE(Processes);

TEST_P(Processes, AMessageSentJustBeforeExitArrives) {
  Endpoint server(options(0));
  const Payload message = pattern(4000, 1);
  const Outcome outcome =
      Process::fork([&] {
        Endpoint client(options(1));
        EXPECT_EQ(client.try_send(client.connect(server.address()), Tag{}, message), Errc::ok);
      }).wait();
  ASSERT_TRUE(outcome.ok()) << outcome;
  Payload buffer(message.size());
  EXPECT_TRUE(server.receive(any_peer, any_tag, buffer, after(patience)).wait().ok() && buffer == message);
  EXPECT_EQ(next_completion(server).status.error, Errc::peer_closed);
}

TEST_P(Processes, WhatWasSentArrivesThoughTheProcessExitsWithItsEndpointOpen) {
  Endpoint server(options(0));
  const Process client = Process::fork([&] {
    Endpoint endpoint(options(1));
    const Peer peer = endpoint.connect(server.address());
    for (int number = 0; number < 1000; ++number)
      ASSERT_TRUE(endpoint.send(peer, Tag{}, bytes_of(number)).wait().ok());
    std::exit(0);
  });
  EXPECT_EQ(next_completion(server).status.error, Errc::peer_closed);
  EXPECT_EQ(server.statistics().unexpected_messages, 1000U);
}

TEST_P(Processes, ADeadSendersAnnouncementsAreFreedThoughItsChildLives) {
  Endpoint server(watchful());
  const Process client = Process::fork([&] {
    Endpoint endpoint(options(1));
    const Peer peer = endpoint.connect(server.address());
    const Payload message(100'000);
    for (int count = 0; count < 200; ++count) endpoint.post_send({}, peer, Tag{}, message);
    if (fork() != 0) endpoint.post_send({}, peer, Tag{1}, {});
    std::this_thread::sleep_for(patience);
  });
  const Peer peer = server.receive(any_peer, Tag{1}, {}).wait().peer;
  const Message claimed = server.claim(peer, Tag{}).value();
  EXPECT_EQ(server.statistics().unexpected_messages, 200U);

  Request waiting = server.receive(peer, Tag{2}, {});
  kill(client.pid(), SIGKILL);
  EXPECT_EQ(waiting.wait_until(after(patience / 2)).value().error, death());
  EXPECT_EQ(next_completion(server).status.peer, peer);
  EXPECT_EQ(server.receive(claimed, {}).wait().error, death());
  EXPECT_EQ(server.statistics().unexpected_messages, 0U);
  EXPECT_EQ(server.statistics().peers, 0U);
}

TEST_P(Processes, AForkInMidTransferDisturbsNothingAndTheChildsOwnEndpointWorks) {
  std::optional<Endpoint> a(std::in_place, options(0));
  Endpoint b(options(1));
  const Payload message = pattern(8 << 20, 1);
  Payload buffer(message.size());
  Request receive = b.receive(any_peer, Tag{1}, buffer);
  Request send = a->send(a->connect(b.address()), Tag{1}, message);
  while (b.statistics().peers == 0) b.poll();
  const Outcome outcome = Process::fork([&] {
                            send = {};
                            a.reset();
                            Endpoint own(options(0));
                            EXPECT_TRUE(own.send(own.connect(b.address()), Tag{2}, {}).wait().ok());
                          }).wait();
  EXPECT_TRUE(outcome.ok()) << outcome;
  EXPECT_TRUE(send.wait().ok() && receive.wait().ok() && buffer == message);
  EXPECT_TRUE(b.probe(any_peer, Tag{2}));
}

TEST(Daemons, TheirDeathFailsEveryOperationWithThatCause) {
  std::optional<Daemon> daemon(std::in_place);
  Endpoint endpoint({.socket = daemon->socket()});
  Request receive = endpoint.receive(any_peer, any_tag, {});
  daemon.reset();
  EXPECT_EQ(receive.wait_until(after(patience)).value().error, Errc::daemon_lost);
  EXPECT_EQ(endpoint.receive(any_peer, any_tag, {}).wait().error, Errc::daemon_lost);
  EXPECT_THAT(failure_of([&] { endpoint.publish("echo"); }), HasSubstr("the daemon has gone"));
}

}  // namespace
}  // namespace sluice::test
