// The fabric drivers on Soft-RoCE, under scripts/guest.
#include <sys/mount.h>
#include <sys/resource.h>
#include <unistd.h>

#include <fmt/format.h>
#include <sstream>

#include "core/environment.hpp"
#include "hw/rdma.hpp"
#include "tests/fabrics/refusal.hpp"
#include "tests/fabrics/transfers.hpp"
#include "tests/hw/conformance.hpp"

namespace sluice::test {
namespace {

constexpr const char* guest_ip = "10.88.0.1";

Pairing on_roce(const std::string& name, const std::string& rail) {
  return {name, rail, rail, guest_ip, Pairing::Place::guest, 1500, false};
}

// The rest take long under emulation, or need a library that no distribution has. See docs/fabrics.md.
std::vector<Pairing> pairings() {
  std::vector all{on_roce("Verbs", "verbs:rxe0,rdma_from=100000"), on_roce("OfiVerbs", "ofi:verbs/rxe0")};
  if (const auto more = environment("MORE_RAILS")) {
    std::istringstream rails(*more);
    for (std::string rail; rails >> rail;)
      all.push_back(on_roce(fmt::format("More{}", all.size() - 1), rail));
  }
  return all;
}

INSTANTIATE_TEST_SUITE_P(Roce, Conformance, testing::ValuesIn(pairings()), testing::PrintToStringParamName());

// libfabric's verbs provider reads all the kernel's symbols as it starts, which under emulation takes
// seconds.
class WithoutKernelSymbols final : public testing::Environment {
  void SetUp() override {
    ASSERT_TRUE(in_guest()) << "run this under scripts/guest";
    ASSERT_EQ(mount("/dev/null", "/proc/kallsyms", nullptr, MS_BIND, nullptr), 0);
  }
};
const auto* const surroundings = testing::AddGlobalTestEnvironment(new WithoutKernelSymbols);

void shell(const std::string& script) {
  const Outcome outcome = run({"sh", "-ec", script});
  ASSERT_TRUE(outcome.ok()) << outcome;
}

TEST(Verbs, ADeviceThatIsMissingDownOrForbiddenIsNamedWithTheRemedy) {
  shell(
      "ip link add d1 type dummy; rdma link add rxe1 type rxe netdev d1; chmod 600 /dev/infiniband/uverbs*");
  in_child([] {
    expect_refusal("verbs:mlx5_0", "no RDMA device named 'mlx5_0'", "rxe0, rxe1");
    expect_refusal("verbs:rxe1", "port 1 of rxe1 is down", "bring up the interface");
    expect_refusal("verbs:rxe0,port=2", "no port 2", "from 1 to 1");
    expect_refusal("verbs:rxe0,gid=9", "no GID at index 9", "use one of 0, 1");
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
}

class VerbsRdma : public testing::TestWithParam<std::string> {
 protected:
  static constexpr std::size_t least = 16 << 10;

  void SetUp() override {
    for (auto& rail : rails_)
      rail = open_rail(fmt::format("verbs:rxe0,rdma={},rdma_from={}", GetParam(), least), 0);
    link_.emplace(rails_[0].get(), rails_[1].get(), [](bool /*idle*/) { return Clock::now(); });
  }

  std::array<std::unique_ptr<hw::Driver>, 2> rails_;
  std::optional<Transfers> link_;
};

INSTANTIATE_TEST_SUITE_P(Roce, VerbsRdma, testing::Values("read", "write"),
                         [](const auto& row) { return row.param; });

TEST_P(VerbsRdma, MovesEveryShapeIntoItsOwnSinkAndNoOther) {
  expect_every_shape_by_rdma(*link_, least, rails_[0]->rdma()->limits().chunk_bytes);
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

TEST(Verbs, AKeyOpensOnlyItsOwnBytesToItsOwnPairWhileItLasts) {
  const auto rail = open_rail("verbs:rxe0", 0);
  hw::Rdma& device = *rail->rdma();
  using Use = hw::Registration::Use;
  enum class Fault { none, another_pair, past_the_end, revoked, count };
  for (int round = 0; round < raw(Fault::count); ++round) {
    const auto fault = static_cast<Fault>(round);
    const std::array pairs{device.open_pair(0), device.open_pair(1), device.open_pair(2)};
    ASSERT_TRUE(pairs[0]->connect(pairs[1]->name()) && pairs[1]->connect(pairs[0]->name()));
    const Transfer bytes(1000, 0, 0, 1);
    auto source = pairs[fault == Fault::another_pair ? 2 : 1]->enrol(bytes.source, Use::peer_reads);
    const auto target = pairs[0]->enrol(bytes.target, Use::read_into);
    hw::RemoteKey key = source->key();
    if (fault == Fault::past_the_end) ++key.address;
    if (fault == Fault::revoked) source.reset();
    ASSERT_TRUE(pairs[0]->read(*target, key));
    std::optional<hw::RdmaEvent::Kind> outcome;
    ASSERT_TRUE(eventually([&] {
      for (const hw::RdmaEvent& event : device.poll()) {
        if (event.pair == 0 && !outcome) outcome = event.kind;
      }
      return outcome.has_value();
    }));
    EXPECT_EQ(outcome, fault == Fault::none ? hw::RdmaEvent::Kind::read : hw::RdmaEvent::Kind::broken)
        << round;
    EXPECT_TRUE(fault == Fault::none ? bytes.is_whole()
                                     : Transfer::all_are(bytes.target, Transfer::untouched))
        << round;
  }
}

}  // namespace
}  // namespace sluice::test
