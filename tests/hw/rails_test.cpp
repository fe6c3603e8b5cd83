// Rail specs and thread placement: what needs no privileges.
#include "hw/rails.hpp"

#include <gmock/gmock.h>
#include <poll.h>
#include <sched.h>

#include <filesystem>
#include <fstream>

#include "core/error.hpp"
#include "hw/rail_spec.hpp"
#include "hw/socket.hpp"
#include "hw/topology.hpp"
#include "hw/udp/line.hpp"
#include "tests/support/network.hpp"

namespace sluice::hw {
namespace {

using testing::HasSubstr;

auto refuses_with(const char* fix) {
  return testing::ThrowsMessage<Error>(AllOf(HasSubstr(fix), Not(testing::ContainsRegex("[\r\n]"))));
}

Rails open(const std::string& spec, PortRange ports = {}) { return open_rails({&spec, 1}, ports); }

TEST(RailSpec, KeepsADeviceStringWhole) {
  const RailSpec spec = parse_rail_spec("dpdk:0000:3b:00.0,a=b@c@10.0.0.1/24,gateway=10.0.0.254,mtu=9000");
  EXPECT_EQ(spec.driver, "dpdk");
  EXPECT_EQ(spec.device, "0000:3b:00.0,a=b@c");
  EXPECT_EQ(spec.address.value_or(Subnet{}).ip, parse_ipv4("10.0.0.1"));
  EXPECT_EQ(spec.address.value_or(Subnet{}).prefix, 24);
  EXPECT_EQ(spec.gateway, parse_ipv4("10.0.0.254"));
  EXPECT_EQ(spec.mtu, 9000);
}

TEST(Rails, AWrongRailOrAddressGetsOneLineWithTheFix) {
  const std::initializer_list<std::pair<const char*, const char*>> cases{
      {"", "like udp:eth1"},
      {"lo", "like udp:eth1"},
      {"udp:", "like udp:eth1"},
      {"tcp:lo", "use one of udp, dpdk"},
      {"udp:nosuch0", "lo (127.0.0.1/8)"},
      {"udp:lo\r\n", "no interface named 'lo\\r\\n"},
      {"udp:127.0.0.1", "like udp:10.1.0.0/16"},
      {"udp:240.0.0.0/8", "lo (127.0.0.1/8)"},
      {"udp:lo@203.0.113.7/24", "ip address add 203.0.113.7/24 dev lo"},
      {"udp:lo@127.0.0.1/8,gateway=127.0.0.2", "ip route"},
      {"udp:lo,gateway=127.0.0.2", "like @10.0.0.1/24"},
      {"udp:lo,vlan=7", "name a VLAN interface"},
      {"udp:lo,vlan=4095", "from 1 to 4094"},
      {"udp:lo,dscp=64", "from 0 to 63"},
      {"udp:lo,dscp", "like dscp=26"},
      {"udp:lo,mtu=100", "from 540"},
      {"udp:lo,loss=0.5", "like loss=0.5%"},
      {"udp:lo,corrupt=nan%", "like corrupt=0.5%"},
      {"udp:lo,reorder=101%", "like reorder=0.5%"},
      {"udp:lo,tos=4", "'tos=4' is not an option"},
      {"dpdk:x@10.0.0.1", "like @10.0.0.1/24"},
      {"dpdk:x@10.0.0.256/24", "like @10.0.0.1/24"},
      {"dpdk:x@10.0.0.1/33", "like @10.0.0.1/24"},
      {"dpdk:x@10.0.0.0/24", "not the address of a host"},
      {"dpdk:x@10.0.0.255/24", "not the address of a host"},
      {"dpdk:x@224.0.0.1/24", "not the address of a host"},
      {"dpdk:x@10.0.0.1/24,gateway=10.0.1.1", "a router on that subnet"},
      {"dpdk:x@10.0.0.1/24,mtu=big", "like mtu=9000"},
      {"dpdk:x@10.0.0.1/24,gw=10.0.0.2", "use gateway=ADDRESS"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT([&] { open(each.first); }, refuses_with(each.second)) << each.first;
  }
}

TEST(Rails, ATakenPortOrAnEmptyRangeIsNamed) {
  const Rails holder = open("udp:127.0.0.0/8");
  const std::uint16_t port = holder[0]->info().address.port;
  EXPECT_THAT([&] { open("udp:lo", {port, port}); }, refuses_with("is in use"));
  EXPECT_THAT([&] { open("udp:lo", {2000, 1999}); }, refuses_with("lower port first"));
}

// On loopback the receiver's socket holds the very pages that were lent.
TEST(Rails, LentFramesStayWholeUntilReceivedThoughTheirSlabIsWrittenAgain) {
  const auto from = open("udp:lo");
  const auto to = open("udp:lo");
  Lender& lender = *from[0]->lender();
  const auto lend = [&](NetAddress remote, std::byte mark) {
    const std::span<Fragment> frames = lender.borrow().first(5);
    for (Fragment& frame : frames) {
      // A short one ends the run, so the last is copied.
      frame = {frame.data, &frame == &frames[3] ? 100 : from[0]->info().frame_size, remote};
      std::fill_n(frame.data, frame.size, mark);
    }
    return lender.lend(frames.size());
  };
  const LoanId first = lend(to[0]->info().address, std::byte{1});
  lender.give_back(first, false);
  const NetAddress nobody{to[0]->info().address.ip, test::free_port()};
  LoanId other{};
  do {
    other = lend(nobody, std::byte{2});
    lender.give_back(other, true);
  } while (other != first);

  std::size_t whole = 0;
  for (auto burst = to[0]->receive(); !burst.empty(); burst = to[0]->receive()) {
    for (const Fragment& frame : burst) {
      whole += std::count(frame.data, frame.data + frame.size, std::byte{1});
    }
  }
  EXPECT_EQ(whole, 4 * from[0]->info().frame_size + 100);
}

// Returns how many frames each queue got of one for each of `bytes`, which are sent on as many flows.
std::vector<int> spread(const Queues& queues, std::span<const std::uint8_t> bytes, std::size_t waiting = 0) {
  const Rails from = open("udp:lo");
  std::uint8_t flow = 0;
  for (const std::uint8_t byte : bytes) {
    Fragment& frame = from[0]->reserve()[0];
    frame = {frame.data, 8, queues[0]->info().address, flow++};
    std::fill_n(frame.data, frame.size, std::byte{0});
    frame.data[6] = std::byte{byte};
    from[0]->transmit(1);
  }
  std::vector<int> counts(queues.size());
  std::size_t arrived = 0;
  EXPECT_TRUE(test::eventually([&] {
    for (const auto& queue : queues) {
      const std::size_t more = queue->receive().size();
      counts.at(queue->info().queue) += static_cast<int>(more);
      arrived += more;
    }
    return arrived == bytes.size() + waiting;
  }));
  return counts;
}

TEST(Queues, UdpSteersByTheByteThatItIsToldOrElseByFlow) {
  EXPECT_THAT(spread(open_queues("udp:lo", {.queues = 3, .queue_byte = 6}),
                     std::array<std::uint8_t, 6>{2, 1, 2, 0, 1, 2}),
              testing::ElementsAre(1, 2, 3));
  EXPECT_THAT(spread(open_queues("udp:lo", {.queues = 8}), std::array<std::uint8_t, flow_count>{}),
              testing::Each(testing::Lt(flow_count)));
}

bool can_share(NetAddress address) {
  const Fd other(socket(AF_INET, SOCK_DGRAM, 0));
  set_option(other.get(), SOL_SOCKET, SO_REUSEPORT, 1);
  set_option(other.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  const sockaddr_in name = to_sockaddr(address);
  return bind(other.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0 || errno != EADDRINUSE;
}

TEST(Queues, NobodyElseSharesTheirPort) {
  for (const std::uint16_t count :
       std::array<std::uint16_t, 2>{2, 12}) {  // past 10, the kernel searches another table
    const Queues queues = open_queues("udp:lo", {.queues = count});
    const NetAddress address = queues[0]->info().address;
    const RailRequest same{{address.port, address.port}, 2};
    EXPECT_THAT([&] { open_queues("udp:lo", same); }, refuses_with("is in use"));
    EXPECT_FALSE(can_share(address));
    EXPECT_FALSE(can_share({Ipv4{}, address.port}));
  }
}

TEST(Queues, ASuccessorTakesOverTheSocketsAndWhatWaitsInThem) {
  Queues before = open_queues("udp:lo", {.queues = 3, .queue_byte = 6});
  const NetAddress address = before[0]->info().address;
  const Rails unrelated = open("udp:lo");
  std::vector<int> sockets = unrelated[0]->bound_sockets();
  for (const auto& queue : before) {
    for (const int socket : queue->bound_sockets()) sockets.push_back(socket);
  }
  Fragment& frame = unrelated[0]->reserve()[0];
  frame = {frame.data, 8, address};
  std::fill_n(frame.data, frame.size, std::byte{1});
  unrelated[0]->transmit(1);

  const Queues after = open_queues("udp:lo", {{address.port, address.port}, 2, 6, sockets});
  before.clear();
  EXPECT_THAT(spread(after, std::array<std::uint8_t, 3>{0, 0, 0}, 1), testing::ElementsAre(3, 1));
  EXPECT_FALSE(can_share(address));
}

TEST(Queues, OneThatIsOpenedAheadNeedsNoMoreDescriptors) {
  const auto descriptors = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  const Queues queues = open_queues("udp:lo", {.open_ahead = true});
  Driver& rail = *queues[0];
  const auto before = descriptors();
  for (std::uint8_t flow = 0; flow < flow_count; ++flow) {
    Fragment& frame = rail.reserve()[0];
    frame = {frame.data, 8, rail.info().address, flow};
    rail.transmit(1);
  }
  EXPECT_FALSE(rail.lender()->borrow().empty());
  EXPECT_EQ(descriptors(), before);
}

class UdpLine : public testing::Test {
 protected:
  // One end of a conversation, whose frames carry consecutive numbers.
  struct End {
    std::unique_ptr<Driver> rail = std::move(open("udp:lo").front());
    NetAddress address = rail->info().address;
    std::uint32_t sent = 0;
    std::uint32_t heard = 0;  // by the other end

    void send(NetAddress to, std::size_t frames = 1) {
      for (Fragment& frame : rail->reserve().first(frames)) {
        frame = {frame.data, sizeof sent, to};
        store(frame.data, sent++);
      }
      rail->transmit(frames);
    }
  };

  // Polls until all that they sent has come, each frame in its turn and with its sender's name.
  static void expect_all(End& to, std::initializer_list<End*> senders) {
    const Deadline limit = after(std::chrono::seconds(10));
    while (std::ranges::any_of(senders, [](End* end) { return end->heard != end->sent; })) {
      ASSERT_LT(Clock::now(), limit);
      for (const Fragment& frame : to.rail->receive()) {
        const auto* const from = std::ranges::find(senders, frame.remote, &End::address);
        ASSERT_NE(from, senders.end());
        ASSERT_EQ(load<std::uint32_t>(frame.data), (*from)->heard++);
      }
    }
  }

  void talk(End& peer) {
    for (int burst = 0; burst < 2 * udp::Line::bursts_to_open; ++burst) {
      peer.send(near_.address);
      expect_all(near_, {&peer});
    }
  }

  // As the kernel sees it.
  [[nodiscard]] bool connected_to(const End& peer) const {
    std::ifstream sockets("/proc/self/net/udp");
    const std::string pair = fmt::format(":{:04X} 0100007F:{:04X}", near_.address.port, peer.address.port);
    for (std::string row; std::getline(sockets, row);) {
      if (row.find(pair) != std::string::npos) return true;
    }
    return false;
  }

  bool wakes() {
    pollfd source{near_.rail->wait_descriptor(), POLLIN};
    return poll(&source, 1, 10'000) == 1;
  }

  End near_;
  End one_;
  End other_;
};

TEST_F(UdpLine, FollowsThePeerThatHasTheRailToItselfAndLosesNothing) {
  for (const auto& [busy, quiet] : {std::pair(&one_, &other_), std::pair(&other_, &one_)}) {
    talk(*busy);
    EXPECT_TRUE(connected_to(*busy));
    EXPECT_FALSE(can_share(near_.address));
    near_.send(busy->address);
    near_.send(busy->address, 5);
    expect_all(*busy, {&near_});
    near_.send(quiet->address, 2);
    expect_all(*quiet, {&near_});

    quiet->send(near_.address);
    for (int burst = 0; burst < 40; ++burst) busy->send(near_.address, 2);
    expect_all(near_, {busy, quiet});
    EXPECT_FALSE(connected_to(*busy));
  }
}

TEST_F(UdpLine, ASleeperIsWokenByFramesThatCameBeforeOrAfter) {
  talk(one_);
  one_.send(near_.address);
  EXPECT_TRUE(wakes());
  expect_all(near_, {&one_});

  for (End* const next : {&one_, &other_}) {
    talk(one_);
    pollfd source{near_.rail->wait_descriptor(), POLLIN};
    EXPECT_EQ(poll(&source, 1, 0), 0);
    next->send(near_.address);
    EXPECT_EQ(poll(&source, 1, 10'000), 1);
    expect_all(near_, {next});
  }
}

TEST_F(UdpLine, ASleeperIsWokenThoughItsPeerHasJustGone) {
  talk(one_);
  one_.rail.reset();
  near_.send(one_.address);
  pollfd source{near_.rail->wait_descriptor(), POLLIN};
  other_.send(near_.address);
  EXPECT_EQ(poll(&source, 1, 10'000), 1);
}

TEST_F(UdpLine, APortThatWasClosedForAMomentCostsNoLaterFrame) {
  talk(one_);
  one_.rail.reset();
  near_.send(one_.address);
  near_.heard = near_.sent;
  one_.rail = std::move(open("udp:lo", {one_.address.port, one_.address.port}).front());
  near_.send(one_.address);
  expect_all(one_, {&near_});
  EXPECT_EQ(near_.rail->counters().send_failures.get(), 0);
}

// Sends numbered frames, and returns what arrives of each: the number, or ~0 if it is damaged.
std::vector<std::uint32_t> through_faults(const std::string& faults, std::uint32_t count) {
  const Rails from = open("udp:lo");
  const Rails to = open("udp:lo," + faults);
  std::vector<std::uint32_t> seen;
  const auto collect = [&] {
    for (const Fragment& frame : to[0]->receive()) {
      const auto [number, again] = load<std::array<std::uint32_t, 2>>(frame.data);
      seen.push_back(number == again ? number : ~0U);
    }
  };
  for (std::uint32_t number = 0; number < count; ++number) {
    Fragment& frame = from[0]->reserve()[0];
    frame = {frame.data, 8, to[0]->info().address};
    store(frame.data, std::array{number, number});
    from[0]->transmit(1);
    collect();
  }
  while (to[0]->wait_descriptor() < 0) collect();
  return seen;
}

TEST(Faults, EachHappensAsOftenAsAskedAndTheSeedDecidesWhere) {
  constexpr std::uint32_t count = 2000;
  const std::vector<std::uint32_t> lossy = through_faults("loss=10%,seed=7", count);
  EXPECT_NEAR(static_cast<double>(lossy.size()), 1800, 60);
  EXPECT_EQ(through_faults("seed=7,loss=10%", count), lossy);
  EXPECT_NE(through_faults("loss=10%,seed=8", count), lossy);

  EXPECT_NEAR(static_cast<double>(through_faults("duplicate=10%", count).size()), 2200, 60);
  const std::vector<std::uint32_t> damaged = through_faults("corrupt=10%", count);
  EXPECT_NEAR(static_cast<double>(std::count(damaged.begin(), damaged.end(), ~0U)), 200, 60);

  std::vector<std::uint32_t> shuffled = through_faults("reorder=10%", count);
  EXPECT_FALSE(std::is_sorted(shuffled.begin(), shuffled.end()));
  std::sort(shuffled.begin(), shuffled.end());
  EXPECT_EQ(shuffled, through_faults("loss=0%", count));
}

TEST(Topology, ParsesCoreLists) {
  EXPECT_THAT(parse_core_list("2,4-6,2,0"), testing::ElementsAre(2, 4, 5, 6, 0));
  for (const char* wrong : {"", "a", "3-1", "1,", "-1", "0-99999999999"}) {
    EXPECT_THROW(parse_core_list(wrong), Error) << wrong;
  }
}

TEST(Topology, PlacesThreadsOnAllowedCoresAndApart) {
  cpu_set_t allowed;
  ASSERT_EQ(sched_getaffinity(0, sizeof allowed, &allowed), 0);
  const Placement placement = place_threads({}, -1);
  EXPECT_TRUE(CPU_ISSET(placement.polling, &allowed));
  EXPECT_EQ(placement.management.has_value(), CPU_COUNT(&allowed) > 1);
  EXPECT_NE(placement.management, placement.polling);
  EXPECT_THROW(place_threads(std::array{Core{CPU_SETSIZE - 1}}, -1), Error);

  // As under isolcpus, where no process starts out with the core that is meant for polling.
  if (!placement.management) return;
  std::jthread([&] {
    pin_this_thread(*placement.management);
    EXPECT_EQ(place_threads({}, -1).polling, placement.management);
    const Placement isolated = place_threads(std::array{placement.polling}, -1);
    EXPECT_EQ(isolated.polling, placement.polling);
    EXPECT_EQ(isolated.management, placement.management);
  }).join();
}

}  // namespace
}  // namespace sluice::hw
