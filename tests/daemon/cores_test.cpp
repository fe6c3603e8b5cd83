// Several polling cores in one daemon.
#include <gmock/gmock.h>

#include "tests/daemon/probe.hpp"
#include "tests/support/network.hpp"

namespace sluice::test {
namespace {

TEST(Cores, ClientsAreSpreadAndThoseOnDifferentCoresTouchNoRail) {
  SLUICE_REQUIRE_TWO_CORES();
  const Daemon daemon({"--cores", two_cores()});
  Probe first(daemon);
  Probe second(daemon);
  EXPECT_NE(first->locator().engine, second->locator().engine);
  const ChannelId out = connect(first, second).first;
  ASSERT_TRUE(drive({&first, &second},
                    [&] { return first.send_up_to(out, mebibyte) && second.received == mebibyte; }));
  EXPECT_EQ(daemon.metric("sluice_tx_frames_total"), 0);
}

TEST(Cores, EveryClientFindsAndReachesEveryOtherOnEitherHost) {
  SLUICE_REQUIRE_NAMESPACES();
  SLUICE_REQUIRE_TWO_CORES();
  for (const std::string driver : {"udp", "dpdk"}) {
    SCOPED_TRACE(driver);
    const TwoHosts hosts;
    const Command arguments{"--cores", two_cores(), "--rail", driver + ":wire"};
    const std::array<Daemon, 2> daemons{Daemon(arguments, {.host = &hosts.a}),
                                        Daemon(arguments, {.host = &hosts.b})};
    std::array<Probe, 4> clients{Probe(daemons[0]), Probe(daemons[0]), Probe(daemons[1]), Probe(daemons[1])};
    const std::vector<Probe*> all{clients.data(), &clients[1], &clients[2], &clients[3]};
    for (std::uint64_t index = 0; index < all.size(); ++index) {
      clients[index]->publish(std::to_string(index), "", Cookie{all.size()});
      for (Probe& asker : clients) {
        asker->lookup(clients[index]->locator().net(), std::to_string(index), "", patience, Cookie{index});
      }
    }
    ASSERT_TRUE(drive(all, [&] {
      return std::ranges::all_of(clients, [&](Probe& client) { return client.answers.size() > all.size(); });
    }));
    std::vector<std::pair<Probe*, ChannelId>> channels;
    for (Probe& client : clients) {
      for (std::uint64_t index = 0; index < all.size(); ++index) {
        channels.emplace_back(&client, client->open(client.answers[Cookie{index}].locator));
      }
    }
    EXPECT_TRUE(drive(all, [&] {
      for (const auto& [client, channel] : channels) client->send_up_to(channel, mebibyte);
      return std::ranges::all_of(clients,
                                 [&](Probe& client) { return client.received == all.size() * mebibyte; });
    }));
    if (driver == "dpdk") {
      EXPECT_GT(daemons[0].metric("sluice_handed_over_frames_total"), 0);
    }
  }
}

}  // namespace
}  // namespace sluice::test
