// What the fabric drivers share, over a link in memory.
#include "hw/fabric/rail.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <map>

#include "hw/fabric/directory.hpp"
#include "hw/socket.hpp"
#include "tests/support/network.hpp"

namespace sluice::hw::fabric {
namespace {

using test::eventually;
using Message = std::vector<std::byte>;

struct Station {
  bool stalled = false;    // sends to it do not end, as on a reliable fabric
  bool resolving = false;  // the way to it is not yet known
  bool unreachable = false;
  bool congested = false;
  std::optional<int> moves_to;
  std::size_t carried = 0;
  std::deque<Message> inbox;
};

struct Fabric {
  std::map<int, Station> stations;
  bool remotes_pair_up = false;
  std::size_t remotes = 0;
  std::size_t remotes_made = 0;
};

class MemoryLink final : public Link {
 public:
  MemoryLink(Fabric& fabric, int station, const std::string& kind)
      : Link({.kind = kind,
              .name = name_from(station),
              .send_depth = 256,
              .receive_depth = 64,
              .remotes_pair_up = fabric.remotes_pair_up},
             {.message_bytes = 1024}),
        fabric_(fabric),
        station_(&fabric.stations[station]) {}

  std::unique_ptr<Remote> connect(Bytes name) override {
    return std::make_unique<Way>(fabric_, load<int>(name.data()));
  }

  Outcome send(Remote& remote, Slot slot, std::uint32_t size) override {
    if (sends_.size() == info_.send_depth) return Outcome::busy;
    sends_.push_back({static_cast<Way*>(&remote), slot, size});
    return Outcome::posted;
  }

  void poll(Harvest& harvest) override {
    std::erase_if(sends_, [&](const Send& send) {
      Station& to = fabric_.stations[send.way->station];
      if (to.stalled) return false;
      to.inbox.emplace_back(pool_.outgoing(send.slot), pool_.outgoing(send.slot) + send.size);
      ++to.carried;
      harvest.finished.push_back(send.slot);
      return true;
    });
    held_ = std::exchange(station_->inbox, {});
    for (Message& message : held_) harvest.arrived.push_back({message, station_->congested});
  }

  bool take_move() override {
    const std::optional<int> place = std::exchange(station_->moves_to, {});
    if (!place) return false;
    station_ = &fabric_.stations[*place];
    info_.name = name_from(*place);
    return true;
  }

 private:
  struct Way final : Remote {
    Way(Fabric& on, int to) : fabric(on), station(to) {
      ++fabric.remotes;
      ++fabric.remotes_made;
    }
    ~Way() override { --fabric.remotes; }

    bool ready() override {
      given_up = fabric.stations[station].unreachable;
      return !fabric.stations[station].resolving;
    }

    Fabric& fabric;
    int station;
  };

  struct Send {
    Way* way;
    Slot slot;
    std::uint32_t size;
  };

  Fabric& fabric_;
  Station* station_;
  std::vector<Send> sends_;
  std::deque<Message> held_;
};

class FabricRail : public testing::Test {
 protected:
  std::unique_ptr<Driver> open(int station, std::uint16_t port = 0, const std::string& kind = "memory") {
    return open_rail({.driver = "memory", .device = "0"}, {port, port},
                     std::make_unique<MemoryLink>(fabric_, station, kind), {.interface = "lo"});
  }

  static bool send(Driver& from, NetAddress to, std::uint32_t size = 300) {
    const std::span<Fragment> room = from.reserve();
    if (room.empty()) return false;
    std::memset(room[0].data, 7, size);
    room[0].size = size;
    room[0].remote = to;
    from.transmit(1);
    return true;
  }

  // One round of a conversation. Returns whether `to` got a frame.
  static bool talk(Driver& from, Driver& to) {
    send(from, to.info().address);
    from.receive();
    const bool heard = !to.receive().empty();
    if (heard) send(to, from.info().address);
    return heard;
  }

  [[nodiscard]] bool joins(Driver& from, Driver& to, int station) {
    return eventually([&] {
      const std::size_t before = fabric_.stations[station].carried;
      return talk(from, to) && fabric_.stations[station].carried > before;
    });
  }

  Fabric fabric_;
};

// The other end of a rail's socket.
class Stranger {
 public:
  [[nodiscard]] NetAddress address() const { return socket_.address; }

  void send(const Driver& rail, const Card& card, std::size_t size = sizeof(Card)) const {
    const sockaddr_in to = to_sockaddr(rail.info().address);
    ASSERT_EQ(sendto(socket_.fd.get(), &card, size, 0, reinterpret_cast<const sockaddr*>(&to), sizeof to),
              size);
  }

  // The size of the next datagram, if one has come.
  std::optional<std::size_t> receive(Card& card) const {
    const ssize_t size = recv(socket_.fd.get(), &card, sizeof card, MSG_TRUNC);
    return size < 0 ? std::nullopt : std::optional<std::size_t>(size);
  }

  // Returns once the rail has read all that was sent before, and how many frames it found there.
  std::size_t settle(Driver& rail) const {
    send(rail, {.nonce = 99});
    std::size_t frames = 0;
    EXPECT_TRUE(eventually([&] {
      frames += rail.receive().size();
      Card card;
      while (const auto size = receive(card)) {
        EXPECT_EQ(size, sizeof card);
        if (card.kind == Card::Kind::answer && card.nonce == 99) return true;
      }
      return false;
    }));
    return frames;
  }

 private:
  BoundSocket socket_ = bind_udp(Ipv4{INADDR_LOOPBACK}, {});
};

TEST_F(FabricRail, FindsAPeerThatRestartedElsewhereOnTheFabricAndSaysNothing) {
  const auto client = open(1);
  const std::uint16_t port = test::free_port();
  for (int station = 2; station < 5; ++station) {
    const auto server = open(station, port);
    ASSERT_TRUE(joins(*client, *server, station));
    EXPECT_EQ(client->carrier(server->info().address), "memory");
  }
  EXPECT_TRUE(eventually([&] {
    client->receive();
    return fabric_.remotes == 1;
  }));
}

TEST_F(FabricRail, FramesUseTheKernelUntilTheWayIsFoundAndIfItIsNot) {
  for (const bool unreachable : {false, true}) {
    fabric_ = {};
    fabric_.stations[2] = {.resolving = true, .unreachable = unreachable};
    const auto client = open(1);
    const auto server = open(2);
    ASSERT_TRUE(eventually([&] { return talk(*client, *server) && fabric_.remotes == 2; }));
    for (int round = 0; round < 3; ++round) ASSERT_TRUE(eventually([&] { return talk(*client, *server); }));
    EXPECT_EQ(fabric_.stations[2].carried, 0);
    fabric_.stations[2].resolving = false;
    EXPECT_TRUE(unreachable ? eventually([&] {
      return talk(*client, *server) && client->carrier(server->info().address) == "udp";
    })
                            : joins(*client, *server, 2));
  }
}

TEST_F(FabricRail, PeersFollowARailThatMovesAndHearOfCongestion) {
  const auto client = open(1);
  const auto server = open(2);
  ASSERT_TRUE(joins(*client, *server, 2));
  fabric_.stations[2].moves_to = 3;
  server->link_up(Clock::now());
  ASSERT_TRUE(joins(*client, *server, 3));
  fabric_.stations[3].congested = true;
  EXPECT_TRUE(eventually([&] {
    send(*client, server->info().address);
    client->receive();
    const auto frames = server->receive();
    return !frames.empty() && frames.back().congested;
  }));
}

TEST_F(FabricRail, KeepsItsHalfOfAPairThroughAnySilenceButNotARestart) {
  fabric_.remotes_pair_up = true;
  MemoryLink link(fabric_, 1, "memory");
  const RailInfo info;
  RailCounters counters;
  SideSocket socket(bind_udp(Ipv4{INADDR_LOOPBACK}, {}), info, counters);
  Directory directory(link, socket, info);
  const Stranger peer;
  Instant now = Clock::now();
  const auto route_after = [&](Duration time) {
    directory.tend(now += time);
    return directory.route(peer.address(), 500, now) != nullptr;
  };
  const auto answer_as = [&](std::uint32_t token) {
    Card card;
    while (peer.receive(card)) {
    }
    route_after(std::chrono::seconds{6});
    ASSERT_TRUE(eventually([&] { return peer.receive(card).has_value(); }));
    card = {Card::Kind::answer, card.nonce, Token{token}, sizeof(int), {"memory"}};
    directory.take({reinterpret_cast<std::byte*>(&card), sizeof card, peer.address()}, now);
    EXPECT_TRUE(route_after({}));
  };
  answer_as(7);
  for (int round = 0; round < 30; ++round) route_after(std::chrono::seconds{1});
  EXPECT_FALSE(route_after(std::chrono::hours{1})) << "it may have come back with a udp rail";
  answer_as(7);
  EXPECT_EQ(fabric_.remotes_made, 1);
  answer_as(9);
  EXPECT_EQ(fabric_.remotes_made, 2);
  EXPECT_EQ(fabric_.remotes, 1);
}

TEST_F(FabricRail, DropsFramesForAnEarlierOwnerOfItsPlaceOnTheFabric) {
  const auto client = open(1);
  auto server = open(2);
  ASSERT_TRUE(joins(*client, *server, 2));
  const NetAddress gone = server->info().address;
  server.reset();
  const auto newcomer = open(2);
  send(*client, gone);
  client->receive();
  EXPECT_TRUE(newcomer->receive().empty());
  EXPECT_EQ(newcomer->counters().receive_drops.get(), 1);
}

TEST_F(FabricRail, PeersThatTakeNothingHoldUpNoOther) {
  const auto sender = open(1);
  const auto healthy = open(2);
  ASSERT_TRUE(joins(*sender, *healthy, 2));
  std::vector<std::unique_ptr<Driver>> stalled;
  for (int station = 10; station < 22; ++station) {
    stalled.push_back(open(station));
    ASSERT_TRUE(joins(*sender, *stalled.back(), station));
    fabric_.stations[station].stalled = true;
    for (int frame = 0; frame < 600; ++frame) send(*sender, stalled.back()->info().address);
    ASSERT_TRUE(joins(*sender, *healthy, 2));
  }
  EXPECT_GT(sender->counters().send_failures.get(), 0);
  for (auto& [number, station] : fabric_.stations) station.stalled = false;
  EXPECT_TRUE(eventually([&] {
    sender->receive();
    return sender->counters().fragments_in_use.get() == 0;
  }));
}

TEST_F(FabricRail, TalksThroughTheKernelToAPeerThatIsNotOnItsFabricAndSaysSo) {
  const auto rail = open(1);
  const std::string udp = "udp:lo";
  Rails others = open_rails({&udp, 1}, {});
  others.push_back(open(2, 0, "another"));
  for (const auto& other : others) {
    EXPECT_TRUE(
        eventually([&] { return talk(*rail, *other) && rail->carrier(other->info().address) == "udp"; }));
  }
  EXPECT_EQ(fabric_.remotes, 0);
}

TEST_F(FabricRail, AnswersOnlyWholeQuestionsAndKeepsNothingOfThem) {
  const auto rail = open(1);
  const Stranger stranger;
  stranger.send(*rail, {.nonce = 99}, sizeof(Card) - 1);
  EXPECT_EQ(stranger.settle(*rail), 1);
  Card card;
  EXPECT_EQ(stranger.receive(card), std::nullopt);
  EXPECT_EQ(fabric_.remotes, 0);
}

TEST_F(FabricRail, AsksNoMoreThanItHasSentAndBelievesOnlyTheAnswer) {
  const auto rail = open(1);
  const Stranger stranger;
  Card card;
  std::size_t sent = 0;
  while (card.nonce == 0 || card.kind != Card::Kind::question) {
    ASSERT_LT(sent, 1000);
    send(*rail, stranger.address(), 50);
    sent += 50;
    while (stranger.receive(card) == 50) {
    }
  }
  EXPECT_GE(sent, sizeof card);
  Card last_frame;
  EXPECT_EQ(stranger.receive(last_frame), 50);

  Card answer{
      .kind = Card::Kind::answer, .nonce = card.nonce + 1, .name_size = sizeof(int), .link_kind = {"memory"}};
  stranger.send(*rail, answer);
  stranger.settle(*rail);
  answer.nonce = card.nonce;
  const Stranger bystander;
  bystander.send(*rail, answer);
  bystander.settle(*rail);
  EXPECT_EQ(fabric_.remotes, 0);
  stranger.send(*rail, answer);
  stranger.settle(*rail);
  EXPECT_EQ(fabric_.remotes, 1);
}

}  // namespace
}  // namespace sluice::hw::fabric
