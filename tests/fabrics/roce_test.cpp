// The fabric drivers on Soft-RoCE, under scripts/guest.
#include <sys/mount.h>
#include <sys/resource.h>
#include <unistd.h>

#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <ranges>
#include <sstream>

#include "core/environment.hpp"
#include "core/locator.hpp"
#include "hw/rdma.hpp"
#include "sluice/endpoint.hpp"
#include "tests/fabrics/refusal.hpp"
#include "tests/fabrics/transfers.hpp"
#include "tests/hw/conformance.hpp"
#include "tests/support/daemon.hpp"

namespace sluice::test {
namespace {

constexpr const char* guest_ip = "10.88.0.1";
constexpr const char* far_ip = "10.90.0.2";

Pairing on_roce(const std::string& name, const std::string& rail) {
  return {name, rail, rail, guest_ip, Pairing::Place::guest, 1500, false};
}

// The rest take long under emulation, or need a library that no distribution has. See docs/fabrics.md.
std::vector<Pairing> pairings() {
  std::vector all{Pairing{"Verbs", "verbs:near,rdma_from=100000", "verbs:far,rdma_from=100000", far_ip,
                          Pairing::Place::guest, 1500, false},
                  on_roce("OfiVerbs", "ofi:verbs/rxe0")};
  if (const auto more = environment("MORE_RAILS")) {
    std::istringstream rails(*more);
    for (std::string rail; rails >> rail;)
      all.push_back(on_roce(fmt::format("More{}", all.size() - 1), rail));
  }
  return all;
}

INSTANTIATE_TEST_SUITE_P(Roce, Conformance, testing::ValuesIn(pairings()), testing::PrintToStringParamName());

void shell(const std::string& script) {
  const Outcome outcome = run({"sh", "-ec", script});
  ASSERT_TRUE(outcome.ok()) << outcome;
}

class Surroundings final : public testing::Environment {
  void SetUp() override {
    ASSERT_TRUE(in_guest()) << "run this under scripts/guest";
    // libfabric's verbs provider reads all the kernel's symbols as it starts, which under emulation takes
    // seconds.
    ASSERT_EQ(mount("/dev/null", "/proc/kallsyms", nullptr, MS_BIND, nullptr), 0);
    // Two devices with a cable between them. Soft-RoCE works only in the first network namespace.
    shell(R"(ip link add near0 type veth peer name far0
             for end in near far; do
               cd /proc/sys/net/ipv4/conf/${end}0; echo 1 > accept_local; echo 1 > arp_ignore
               ip link set ${end}0 up; rdma link add $end type rxe netdev ${end}0
             done
             ip address add 10.90.0.1/24 dev near0; ip address add 10.90.0.2/24 dev far0)");
  }

  void TearDown() override { shell("rdma link delete near; rdma link delete far; ip link delete near0"); }
};
const auto* const surroundings = testing::AddGlobalTestEnvironment(new Surroundings);

TEST(Verbs, ADeviceThatIsMissingDownOrForbiddenIsNamedWithTheRemedy) {
  shell(
      "ip link add d1 type dummy; rdma link add rxe1 type rxe netdev d1; chmod 600 /dev/infiniband/uverbs*");
  in_child([] {
    expect_refusal("verbs:mlx5_0", "no RDMA device named 'mlx5_0'", "rxe0, rxe1");
    expect_refusal("verbs:rxe1", "port 1 of rxe1 is down", "bring up the interface");
    expect_refusal("verbs:rxe0,port=2", "no port 2", "from 1 to 1");
    expect_refusal("verbs:rxe0,gid=9", "no GID at index 9", "use one of 0, 1");
    expect_refusal("verbs:rxe0,sl=11", "sl=11", "from 0 to 7");
    ASSERT_EQ(setuid(65534), 0);
    expect_refusal("verbs:rxe0", "Permission denied", "/dev/infiniband/uverbs");
  });
  in_child([] {
    const rlimit little{64 << 10, 64 << 10};
    ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &little), 0);
    drop_capabilities();
    expect_refusal("verbs:rxe0", "cannot pin", "ulimit -l");
  });

  in_child([] {
    shell("ip address add 10.89.0.1/24 dev d1; ip link set d1 up");
    const auto rail = open_rail("verbs:rxe1,sl=3,dscp=26");
    EXPECT_EQ(to_string(rail->info().address), "10.89.0.1:7733");
    EXPECT_TRUE(rail->link_up(Clock::now()));
    shell("ip link set d1 down");
    EXPECT_TRUE(eventually([&] { return !rail->link_up(Clock::now()); }));
    shell("ip link set d1 up");
    EXPECT_TRUE(eventually([&] { return rail->link_up(Clock::now()); }));
  });
  shell("rdma link delete rxe1; ip link delete d1");
}

// The smaller end's queue pair fails on a message that its buffers do not hold.
TEST(Verbs, ARailOutlivesAnErrorOnItsQueuePair) {
  const Process echo = start_echo("verbs:rxe0,mtu=600", {});
  in_child([] {
    Caller caller("verbs:rxe0", guest_ip, default_port + 1);
    const std::vector<std::uint32_t> small(40, 500);
    for (int round = 0; round < 3; ++round) {
      ASSERT_TRUE(caller.reach());
      ASSERT_TRUE(caller.exchange(small));
      ASSERT_TRUE(caller.exchange(small));
      caller.flood(caller.echo(), 32);
    }
  });
  EXPECT_EQ(occurrences(echo.stop().err, "had a datagram fail with"), 1);
}

TEST(Verbs, HearsOfCongestionFollowsItsGidAndGoesRoundAPeerThatItCannotReach) {
  shell(R"(nft 'add table ip marks; add chain ip marks out { type filter hook output priority 0; }
                add rule ip marks out udp dport 4791 ip dscp 26 ip ecn ect0 ip ecn set ce')");
  const auto near = open_rail("verbs:near,dscp=26", 0);
  const auto far = open_rail("verbs:far", 0);
  // Only a frame that crosses the fabric is marked.
  const auto converse = [](hw::Driver& from, hw::Driver& to, auto until) {
    return eventually([&] {
      from.link_up(Clock::now());
      from.receive();
      for (hw::Fragment& frame : from.reserve() | std::views::take(1)) {
        frame = {frame.data, 200, to.info().address};
        from.transmit(1);
      }
      return std::ranges::any_of(to.receive(), until);
    });
  };
  EXPECT_TRUE(converse(*near, *far, std::mem_fn(&hw::Fragment::congested)));

  // The old place in the table is taken by then, or still held.
  shell(
      "ip address del 10.90.0.1/24 dev near0; ip address add 10.91.0.1/24 dev near0; ip address add "
      "10.90.0.1/24 dev near0");
  while (!far->receive().empty()) {
  }
  EXPECT_TRUE(converse(*near, *far, std::mem_fn(&hw::Fragment::congested)));
  shell("ip address del 10.91.0.1/24 dev near0; nft delete table ip marks");

  const auto elsewhere = open_rail("verbs:rxe0", 0);
  EXPECT_TRUE(converse(*far, *elsewhere,
                       [&](const auto&) { return far->carrier(elsewhere->info().address) == "udp"; }));
}

class VerbsRdma : public testing::TestWithParam<std::string> {
 protected:
  static constexpr std::size_t least = 16 << 10;

  void SetUp() override {
    const std::string options = fmt::format(",rdma={},rdma_from={}", GetParam(), least);
    rails_ = {open_rail("verbs:near" + options, 0), open_rail("verbs:far" + options, 0)};
    link_.emplace(std::vector{rails_[0].get()}, std::vector{rails_[1].get()},
                  [](bool /*idle*/) { return Clock::now(); });
  }

  std::array<std::unique_ptr<hw::Driver>, 2> rails_;
  std::optional<Transfers> link_;
};

INSTANTIATE_TEST_SUITE_P(Roce, VerbsRdma,
                         testing::Values("read,windows=on", "write,windows=on", "read,windows=off",
                                         "write,windows=off"),
                         [](const auto& row) {
                           return absl::StrReplaceAll(row.param, {{",", "_"}, {"=", "_"}});
                         });

TEST_P(VerbsRdma, MovesEveryShapeIntoItsOwnSinkAndNoOther) {
  expect_every_shape_by_rdma(*link_, least, rails_[0]->open_rdma()->limits().chunk_bytes);
  expect_only_its_own_sinks(*link_, least);
}

TEST_P(VerbsRdma, LeavesStoppedBuffersAloneAndFinishesTheRestInFrames) {
  for (int round = 0; round < 3 * raw(Mishap::count) && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    link_->warm_up(least);
    expect_to_survive(*link_, static_cast<Mishap>(round / 3), 1 + round % 3, 128 << 10);
  }
  EXPECT_GT(link_->sender.counters().rdma_fallbacks.get(), 0);
}

enum class Fault { none, another_pair, past_the_end, wrong_right, revoked, count };

void expect_key_to_be_checked(hw::Rdma& device, Fault fault) {
  using Use = hw::Registration::Use;
  using Kind = hw::RdmaEvent::Kind;
  const auto next_event = [&](std::uint64_t pair) {
    std::optional<Kind> kind;
    EXPECT_TRUE(eventually([&] {
      for (const hw::RdmaEvent& event : device.poll()) {
        if (event.pair == pair && !kind) kind = event.kind;
      }
      return kind.has_value();
    }));
    return kind;
  };
  const Transfer bytes(1000, 0, 0, 1);
  const std::array pairs{device.open_pair(0), device.open_pair(1), device.open_pair(2), device.open_pair(3)};
  for (std::size_t each = 0; each < pairs.size(); ++each)
    ASSERT_TRUE(pairs[each]->connect(pairs[each ^ 1U]->name()));
  const std::size_t owner = fault == Fault::another_pair ? 2 : 1;
  const auto pin = device.pin(bytes.source_space);
  auto source = pairs[owner]->enrol(bytes.source,
                                    fault == Fault::wrong_right ? Use::peer_writes : Use::peer_reads, pin);
  const auto target = pairs[0]->enrol(bytes.target, Use::read_into, nullptr);
  hw::RemoteKey key = source->key();
  // As an offer would, the note shows that the key is in force.
  ASSERT_TRUE(pairs[owner]->send(bytes.source.first(8)));
  ASSERT_EQ(next_event(owner ^ 1U), Kind::note);
  // Soft-RoCE holds a peer only to the pin under a window.
  if (fault == Fault::past_the_end) key.address += pin ? Transfer::margin + 1 : 1;
  if (fault == Fault::revoked) {
    ASSERT_TRUE(source->revoke() || next_event(owner) == Kind::revoked);
    source.reset();
  }
  ASSERT_TRUE(pairs[0]->read(*target, key));
  EXPECT_EQ(next_event(0), fault == Fault::none ? Kind::read : Kind::broken);
  EXPECT_TRUE(fault == Fault::none ? bytes.is_whole() : Transfer::all_are(bytes.target, Transfer::untouched));
  for (const auto& pair : pairs) pair->halt();
}

TEST(Verbs, AKeyOpensOnlyItsOwnBytesToItsOwnPairWhileItLasts) {
  for (const char* const rail : {"verbs:rxe0", "verbs:rxe0,windows=on"}) {
    const auto device = open_rail(rail, 0)->open_rdma();
    for (int fault = 0; fault < raw(Fault::count); ++fault) {
      SCOPED_TRACE(fmt::format("{}, fault {}", rail, fault));
      expect_key_to_be_checked(*device, static_cast<Fault>(fault));
    }
  }
}

TEST(Verbs, LastingPinsLeaveHalfOfTheLimitToOthers) {
  in_child([] {
    const auto rail = open_rail("verbs:rxe0,windows=on", 0);
    const std::array devices{rail->open_rdma(), rail->open_rdma()};
    const rlimit limit{16 << 20, 16 << 20};
    ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
    drop_capabilities();
    const std::vector<std::byte> memory(5 << 20);
    auto first = devices[0]->pin(memory);
    EXPECT_NE(first, nullptr);
    EXPECT_EQ(devices[1]->pin(memory), nullptr);
    first.reset();
    EXPECT_NE(devices[1]->pin(memory), nullptr);
  });
}

// By the kernel's account.
int registrations_of(std::size_t size) {
  return occurrences(run({"rdma", "resource", "show", "mr"}).out, fmt::format("mrlen {} ", size));
}

constexpr std::size_t bulk = 73 << 12;

// Each of these moves by RDMA once the pairs are open.
void send_put_and_get(Endpoint& origin, const Memory& memory, Endpoint& owner, Buffer exposed, Key key) {
  const Peer peer = origin.connect(owner.address());
  const Transfer expected(bulk, 0, 0, random_id());
  const Buffer own(memory.data(), bulk);
  const auto expect_in = [&](const Buffer& buffer) {
    EXPECT_EQ(std::memcmp(buffer.data(), expected.source.data(), bulk), 0);
    std::memset(buffer.data(), 0, bulk);
  };
  std::ranges::copy(expected.source, memory.data());
  Request receive = owner.receive(any_peer, Tag{}, exposed);
  ASSERT_TRUE(origin.send(peer, Tag{}, own).wait().ok() && receive.wait().ok());
  expect_in(exposed);
  ASSERT_TRUE(origin.put({peer, key}, own).wait().ok() && origin.flush(peer).wait().ok());
  expect_in(own);
  ASSERT_TRUE(origin.get({peer, key}, own).wait().ok());
  expect_in(own);
  expect_in(exposed);
}

TEST(Verbs, EachCoreOfADaemonMovesAllocatedMemoryByRdmaAndRegistersItOnce) {
  const Daemon daemon({"--rail", "verbs:near,windows=on", "--cores", "0,1"});
  in_child([&] {
    setenv("SLUICE_SAME_HOST", "off", 1);  // NOLINT(concurrency-mt-unsafe): in a child
    Endpoint embedded({.rails = {"verbs:far,windows=on"}});
    // Each goes to the core that has the fewest.
    std::array clients{Endpoint({.socket = daemon.socket()}), Endpoint({.socket = daemon.socket()})};
    for (std::size_t core = 0; core < clients.size(); ++core) {
      std::vector<std::byte> ordinary(bulk + 8);
      Memory allocated = core == 0 ? Memory() : embedded.allocate(ordinary.size());
      const Buffer exposed(core == 0 ? ordinary.data() : allocated.data(), ordinary.size());
      Region region = embedded.expose(exposed);
      Memory memory = clients[core].allocate(bulk + 16);
      const auto moved = [&] {
        return std::pair(daemon.metric("sluice_rdma_tx_bytes_total"),
                         daemon.metric("sluice_rdma_rx_bytes_total"));
      };
      EXPECT_TRUE(eventually([&] {
        const auto [sent_before, received_before] = moved();
        send_put_and_get(clients[core], memory, embedded, exposed, region.key());
        const auto [sent, received] = moved();
        return testing::Test::HasFailure() ||
               (sent - sent_before > 1.9 * bulk && received - received_before > 0.9 * bulk);
      }));
      EXPECT_EQ(registrations_of(bulk + 16), 1);
      EXPECT_EQ(registrations_of(bulk + 8), 1);
      region.close();
      memory = allocated = {};
      EXPECT_TRUE(eventually([&] {
        embedded.poll();
        clients[core].poll();
        return registrations_of(bulk + 16) + registrations_of(bulk + 8) == 0;
      }));
    }
  });
  EXPECT_THAT(daemon.metrics(), Not(testing::ContainsRegex("sluice_rdma_tx_bytes_total[{][^}]*[}] 0\n")))
      << "a core moved nothing";
}

}  // namespace
}  // namespace sluice::test
