// The fabric drivers on Soft-RoCE, under scripts/guest.
#include <sys/resource.h>
#include <unistd.h>

#include <fmt/format.h>
#include <sstream>

#include "core/environment.hpp"
#include "tests/fabrics/refusal.hpp"
#include "tests/hw/conformance.hpp"

namespace sluice::test {
namespace {

constexpr const char* guest_ip = "10.88.0.1";

Pairing on_roce(const std::string& name, const std::string& rail) {
  return {name, rail, rail, guest_ip, Pairing::Place::guest, 1500, false};
}

// The rest take long under emulation, or need a library that no distribution has. See docs/fabrics.md.
std::vector<Pairing> pairings() {
  std::vector all{on_roce("Verbs", "verbs:rxe0"), on_roce("OfiVerbs", "ofi:verbs/rxe0")};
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

TEST(Verbs, ADeviceThatIsMissingDownOrForbiddenIsNamedWithTheRemedy) {
  ASSERT_TRUE(in_guest());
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
  ASSERT_TRUE(in_guest());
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

}  // namespace
}  // namespace sluice::test
