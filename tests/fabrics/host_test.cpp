// The fabric drivers, as far as they go without an RDMA device.
#include "hw/devices.hpp"
#include "hw/verbs/gid.hpp"
#include "tests/fabrics/refusal.hpp"
#include "tests/hw/conformance.hpp"
#include "tests/support/files.hpp"

namespace sluice::test {
namespace {

// NOLINTNEXTLINE(concurrency-mt-unsafe): before there are threads
const int providers_set = setenv("FI_PROVIDER_PATH", (built("tests/strict") + ':' + built("lib")).c_str(), 1);

Pairing across(const std::string& name, const std::string& rail) {
  return {.name = name, .caller = rail, .echo = rail, .echo_ip = TwoHosts::ip_b, .frames_fill_mtu = false};
}

Pairing within(const std::string& name, const std::string& rail) {
  Pairing pairing = across(name, rail);
  pairing.echo_ip = TwoHosts::ip_a;
  pairing.place = Pairing::Place::one_host;
  return pairing;
}

INSTANTIATE_TEST_SUITE_P(Fabrics, Conformance,
                         testing::ValuesIn(std::vector{
                             across("OfiTcp", "ofi:tcp"),
                             across("OfiUdp", "ofi:udp/wire"),
                             across("UcxTcp", "ucx:tcp/wire"),
                             within("UcxPosix", "ucx:posix"),
                             within("LikeUsnic", "ofi:strict/usnic"),
                             within("LikeGni", "ofi:strict/gni"),
                             within("LikeCxi", "ofi:strict/cxi"),
                             within("LikeEfa", "ofi:strict/efa"),
                             within("LikeEfaDatagrams", "ofi:strict/efa_dgram"),
                         }),
                         testing::PrintToStringParamName());

TEST(Fabrics, ADeviceThatIsMissingBusyDownOrForbiddenIsNamedWithTheRemedy) {
  SLUICE_REQUIRE_NAMESPACES();
  const TwoHosts hosts;
  hosts.a.run({"ip", "link", "set", "wire", "down"});
  const auto try_all = [] {
    expect_refusal("verbs:mlx5_9", "no RDMA device named 'mlx5_9'", "use ");
    expect_refusal("ofi:gni", "no device for provider 'gni'", "tcp");
    expect_refusal("ofi:tcp/wire", "no device named 'wire' that is up", "use one of lo");
    expect_refusal("ofi:tcp,type=dgram", "no endpoint of that type", "leave out type=");
    expect_refusal("ofi:strict/forbidden", "Permission denied", "give this user access");
    expect_refusal("ofi:strict/busy", "busy", "stop what else holds");
    expect_refusal("ofi:strict/unpinned", "cannot pin", "ulimit -l");
    expect_refusal("ofi:udp@10.1.2.3/24", "no interface has address 10.1.2.3", "ip address");
    expect_refusal("ucx:tcp/wire", "wire is down", "ip link set wire up");
    expect_refusal("ucx:dc_mlx5/mlx5_9", "no dc_mlx5 device named mlx5_9", "tcp/lo");
    expect_refusal("ucx:cma", "cannot send to another process", "use ud_verbs");
    const auto holder = open_rail("udp:lo");
    expect_refusal("ucx:tcp/lo", "port 7733 is in use", "choose another");
  };
  in_child(try_all, &hosts.a);
}

TEST(Fabrics, OptionsThatAreWrongOrWouldBeIgnoredAreRefused) {
  in_child([] {
    expect_refusal("verbs:mlx5_0,sl=16", "sl=16", "from 0 to 15");
    expect_refusal("verbs:mlx5_0,gid=-1", "gid=-1", "from 0 to 255");
    expect_refusal("verbs:mlx5_0,gdi=1", "'gdi' is not an option", "gid=");
    expect_refusal("verbs:mlx5_0,vlan=7", "'vlan' is not an option", "sl=");
    expect_refusal("ofi:tcp/lo,type=msg", "type=msg", "dgram, rdm");
    expect_refusal("ucx:tcp/lo,dscp=26", "'dscp' is not an option", "mtu=");
  });
}

TEST(Fabrics, OfiSaysThatItIgnoresDscp) {
  SLUICE_REQUIRE_NAMESPACES();
  const Host host;
  EXPECT_THAT(in_child([] { open_rail("ofi:strict/cxi,dscp=26"); }, &host),
              testing::HasSubstr("ignores dscp="));
}

TEST(Fabrics, OfiCountsTheSendsThatAReliableDeviceFails) {
  SLUICE_REQUIRE_NAMESPACES();
  const Host host;
  const Process echo = start_echo("ofi:strict/efa", {.host = &host});
  const auto call = [&] {
    Caller caller("ofi:strict/efa", "127.0.0.1", default_port + 1);
    expect_traffic(caller, 2);
    kill(echo.pid(), SIGKILL);
    EXPECT_TRUE(eventually([&] {
      caller.flood(caller.echo(), 32);
      caller.rail().receive();
      return caller.rail().counters().send_failures.get() > 1000;  // more than it has buffers
    }));
  };
  in_child(call, &host);
}

TEST(Fabrics, OfiNeverChoosesSluicesOwnProvider) {
  SLUICE_REQUIRE_NAMESPACES();
  const Host host;
  const auto try_all = [] {
    setenv("FI_PROVIDER", "sluice", 1);  // NOLINT(concurrency-mt-unsafe): as under MPI, and in a child
    expect_refusal("ofi:Sluice", "its own provider", "ofi:tcp");
    expect_refusal("ofi:^tcp", "FI_PROVIDER is 'sluice'", "add it to that list");
    for (const hw::Device& device : hw::list_devices())
      EXPECT_THAT(device.rail, Not(testing::StartsWith("ofi:")));
    EXPECT_THAT(read_file("/proc/self/maps"), testing::HasSubstr("libsluice-fi.so")) << "it was not on offer";
  };
  in_child(try_all, &host);
}

TEST(Fabrics, VerbsPrefersAGidThatRoutes) {
  const auto gid = [](std::uint32_t index, std::uint64_t high, std::uint64_t low, ibv_gid_type type) {
    return ibv_gid_entry{
        .gid = {.global = {htobe64(high), htobe64(low)}}, .gid_index = index, .gid_type = type};
  };
  constexpr std::uint64_t link_local = 0xfe80'0000'0000'0000;
  std::vector table{
      gid(0, link_local, 1, IBV_GID_TYPE_ROCE_V1),
      gid(1, 0, 0xffff'0a00'0001, IBV_GID_TYPE_ROCE_V1),
      gid(2, link_local, 1, IBV_GID_TYPE_ROCE_V2),
      gid(3, 0, 0xffff'a9fe'0001, IBV_GID_TYPE_ROCE_V2),
      gid(4, 0xfd00'0000'0000'0000, 1, IBV_GID_TYPE_ROCE_V2),
      gid(5, 0, 0xffff'0a00'0001, IBV_GID_TYPE_ROCE_V2),
      gid(6, 0, 0xffff'0a01'0001, IBV_GID_TYPE_ROCE_V2),
  };
  EXPECT_EQ(hw::verbs::best_gid(table, {})->gid_index, 5);
  EXPECT_EQ(hw::verbs::best_gid(table, parse_ipv4("10.1.0.1"))->gid_index, 6);
  // Without the better ones, each is the best.
  for (table.pop_back(); !table.empty(); table.pop_back()) {
    EXPECT_EQ(hw::verbs::best_gid(table, {}), &table.back());
  }
  EXPECT_EQ(hw::verbs::best_gid(table, {}), nullptr);
}

TEST(Fabrics, VerbsAddressesInfiniBandByLidAndLeavesItsSubnetByGid) {
  using hw::verbs::Origin;
  const auto port = [](std::uint64_t subnet, std::uint16_t lid) {
    const ibv_gid gid{.global = {htobe64(subnet), htobe64(lid)}};
    return Origin{.gid = {.gid = gid, .gid_index = 3, .port_num = 2},
                  .lid = lid,
                  .service_level = 9,
                  .traffic_class = 106};
  };
  Origin here = port(1, 10);
  const ibv_ah_attr near = here.way_to(port(1, 20).location());
  EXPECT_EQ(std::tuple(near.dlid, near.sl, near.is_global, near.port_num), std::tuple(20, 9, 0, 2));
  const ibv_ah_attr far = here.way_to(port(2, 30).location());
  EXPECT_EQ(std::tuple(far.is_global, be64toh(far.grh.dgid.global.interface_id), far.grh.sgid_index,
                       far.grh.traffic_class),
            std::tuple(1, 30, 3, 106));
  here.always_global = true;
  EXPECT_EQ(here.way_to(port(1, 20).location()).is_global, 1);

  const ibv_grh header{.version_tclass_flow = htobe32(0x66bf'ffff)};
  EXPECT_EQ(hw::verbs::traffic_class_in(reinterpret_cast<const std::byte*>(&header), false), 0x6b);
}

}  // namespace
}  // namespace sluice::test
