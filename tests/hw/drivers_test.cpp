// The conformance rows of udp and dpdk, and then what each does on a host that is unkind to it. Rails are
// opened only in children, because DPDK does not survive a fork.
#include <gmock/gmock.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "core/error.hpp"
#include "core/log.hpp"
#include "hw/devices.hpp"
#include "hw/socket.hpp"
#include "sluice/types.hpp"
#include "tests/hw/conformance.hpp"
#include "tests/support/files.hpp"
#include "tests/support/network.hpp"

namespace sluice::test {
namespace {

using testing::HasSubstr;
using testing::Not;

std::string on(const Host& host, const std::function<void()>& body) { return in_child(body, &host); }

void expect_traffic(const Host& host, const std::string& spec, const char* echo_ip) {
  on(host, [&] {
    Caller caller(spec, echo_ip);
    expect_traffic(caller);
  });
}

class Wire : public testing::Test {
 protected:
  void SetUp() override {
    SLUICE_REQUIRE_NAMESPACES();
    hosts_.emplace();
  }

  [[nodiscard]] const Host& a() const { return hosts_->a; }
  [[nodiscard]] const Host& b() const { return hosts_->b; }

 private:
  std::optional<TwoHosts> hosts_;
};

constexpr const char* own_ip = "10.77.0.12";  // which no kernel has
constexpr const char* af_packet_b = "dpdk:wire@10.77.0.12/24";
constexpr const char* af_xdp_b = "dpdk:net_af_xdp0,iface=wire@10.77.0.12/24";
constexpr const char* memif_server = "dpdk:net_memif0,role=server,socket=/link@10.99.0.1/24";
constexpr const char* memif_client = "dpdk:net_memif0,role=client,socket=/link@10.99.0.2/24";

constexpr auto two_hosts = Pairing::Place::two_hosts;
constexpr auto one_host = Pairing::Place::one_host;

INSTANTIATE_TEST_SUITE_P(
    Drivers, Conformance,
    testing::ValuesIn(std::vector<Pairing>{
        {"udp", "udp:wire", "udp:10.77.0.0/24", TwoHosts::ip_b},
        {"shared", "dpdk:wire", "dpdk:wire", TwoHosts::ip_b},
        {"udp_to_shared_jumbo", "udp:wire", "dpdk:wire", TwoHosts::ip_b, two_hosts, 9000},
        {"af_packet_to_udp", "dpdk:net_af_packet0,iface=wire@10.77.0.11/24", "udp:wire", TwoHosts::ip_b},
        {"af_xdp", "dpdk:net_af_xdp0,iface=wire@10.77.0.11/24", af_xdp_b, own_ip},
        {"udp_to_af_xdp", "udp:wire", af_xdp_b, own_ip},
        {"memif_to_server", memif_client, memif_server, "10.99.0.1", one_host},
        {"memif_to_client_jumbo_vlan", std::string(memif_server) + ",mtu=9000,vlan=7",
         std::string(memif_client) + ",mtu=9000,vlan=7", "10.99.0.2", one_host, 9000},
    }),
    testing::PrintToStringParamName());

// A byte by TCP from host a to host b's kernel address.
bool tcp_works(const Host& a, const Host& b) {
  const auto socket_in = [](const Host& host) {
    const Host::Visit visit = host.enter();
    return Fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  };
  const Fd listener = socket_in(b);
  const Fd client = socket_in(a);
  const sockaddr_in address = hw::to_sockaddr(resolve_host(TwoHosts::ip_b, default_port));
  const auto* const name = reinterpret_cast<const sockaddr*>(&address);
  hw::set_option(listener.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  hw::set_option(client.get(), SOL_SOCKET, SO_SNDTIMEO, timeval{.tv_sec = 20});
  char byte = 'x';
  return bind(listener.get(), name, sizeof address) == 0 && listen(listener.get(), 1) == 0 &&
         connect(client.get(), name, sizeof address) == 0 && write(client.get(), &byte, 1) == 1 &&
         read(Fd(accept(listener.get(), nullptr, nullptr)).get(), &byte, 1) == 1;
}

TEST_F(Wire, DpdkAnswersPingAndLeavesTheKernelItsTraffic) {
  b().run({"ip", "link", "set", "wire", "promisc", "on"});
  for (const auto& [spec, ip] :
       {std::pair{"dpdk:wire", TwoHosts::ip_b}, {af_packet_b, own_ip}, {af_xdp_b, own_ip}}) {
    SCOPED_TRACE(spec);
    const Process echo = start_echo(spec, {.host = &b()});
    a().run({"ip", "neighbour", "flush", "all"});
    for (const char* size : {"57", "1472"}) {
      EXPECT_THAT(a().run({"ping", "-c1", "-w30", "-s", size, ip}), Not(HasSubstr("DUP")));
    }
    EXPECT_TRUE(tcp_works(a(), b()));
    expect_traffic(a(), "udp:wire", ip);
    EXPECT_THAT(b().run({"ip", "link", "show", "wire"}), HasSubstr("PROMISC"));
  }
}

// A kernel socket on host b, which sees a rail's headers as a switch would.
class Witness {
 public:
  struct Sight {
    NetAddress source;
    int traffic_class = -1;
  };

  explicit Witness(const Host& host) {
    const Host::Visit visit = host.enter();
    socket_ = hw::bind_udp(resolve_host(TwoHosts::ip_b, 1).ip, {});
    hw::set_option(socket_.fd.get(), IPPROTO_IP, IP_RECVTOS, 1);
  }

  Sight watch(hw::Driver& rail, std::uint8_t flow) const {
    hw::Fragment& frame = rail.reserve().front();
    frame = {frame.data, 8, socket_.address, flow};
    rail.transmit(1);
    sockaddr_in source{};
    std::array<cmsghdr, 2> control{};
    std::uint64_t payload = 0;
    iovec piece{&payload, sizeof payload};
    msghdr header{&source, sizeof source, &piece, 1, control.data(), sizeof control};
    EXPECT_TRUE(eventually([&] {
      rail.wait_descriptor();
      rail.receive();
      return recvmsg(socket_.fd.get(), &header, 0) > 0;
    }));
    return {hw::from_sockaddr(source), *CMSG_DATA(control.data())};
  }

  // Whether the rail calls a frame of this class congested. A bare one is like another dpdk rail's.
  bool tell(hw::Driver& rail, int traffic_class, bool bare) const {
    hw::set_option(socket_.fd.get(), IPPROTO_IP, IP_TOS, traffic_class);
    hw::set_option(socket_.fd.get(), SOL_SOCKET, SO_NO_CHECK, bare ? 1 : 0);
    const sockaddr_in to = hw::to_sockaddr(rail.info().address);
    sendto(socket_.fd.get(), "frame", 5, 0, reinterpret_cast<const sockaddr*>(&to), sizeof to);
    std::span<const hw::Fragment> arrived;
    EXPECT_TRUE(eventually([&] { return !(arrived = rail.receive()).empty(); }));
    return !arrived.empty() && arrived.front().congested;
  }

 private:
  hw::BoundSocket socket_;
};

constexpr std::array rails_on_the_wire{"udp:wire", "dpdk:wire", "dpdk:wire@10.77.0.11/24",
                                       "dpdk:net_af_xdp0,iface=wire@10.77.0.13/24"};

TEST_F(Wire, FramesCarryTheirClassAndFlowAndCongestionIsReported) {
  on(a(), [&] {
    const Witness witness(b());
    for (const std::string spec : rails_on_the_wire) {
      SCOPED_TRACE(spec);
      const auto rail = open_rail(spec + ",dscp=26,mtu=1400");
      EXPECT_EQ(rail->info().frame_size, 1372);
      std::set<std::uint16_t> ports;
      for (std::uint8_t flow = 0; flow < 2 * hw::flow_count; ++flow) {
        const Witness::Sight sight = witness.watch(*rail, flow);
        EXPECT_EQ(sight.traffic_class, 26 << 2 | 2);
        EXPECT_EQ(sight.source.ip, rail->info().address.ip);
        EXPECT_EQ(sight.source == rail->info().address, flow % hw::flow_count == 0);
        ports.insert(sight.source.port);
      }
      EXPECT_GE(ports.size(), hw::flow_count);  // more where the kernel sent the first few for DPDK
      for (const bool bare : {false, true}) {
        for (const int ecn : {0, 1, 2, 3}) EXPECT_EQ(witness.tell(*rail, 26 << 2 | ecn, bare), ecn == 3);
      }
    }
  });
}

TEST_F(Wire, ARailKnowsWhenItsLinkGoesAndReturns) {
  on(a(), [&] {
    for (const char* spec : rails_on_the_wire) {
      const auto rail = open_rail(spec);
      for (const bool up : {true, false, true}) {
        b().run({"ip", "link", "set", "wire", up ? "up" : "down"});
        EXPECT_TRUE(eventually([&] { return rail->link_up(Clock::now()) == up; })) << spec;
        EXPECT_EQ(rail->counters().link_down.get(), up ? 0 : 1);
      }
    }
  });
}

TEST_F(Wire, ARailCountsWhatItsDeviceHadNoRoomFor) {
  on(b(), [&] {
    Caller caller = [&] {
      const Host::Visit visit = a().enter();
      return Caller("dpdk:wire@10.77.0.11/24", own_ip);
    }();
    for (const char* spec : {af_packet_b, af_xdp_b}) {
      const auto rail = open_rail(spec);
      EXPECT_TRUE(eventually([&] {
        caller.flood(caller.echo(), 3000);
        rail->wait_descriptor();
        rail->receive();
        return rail->counters().receive_drops.get() > 0;
      })) << spec;
    }
  });
}

TEST_F(Wire, WithNoRailNamedTheFastestLiveInterfaceIsChosenAndNothingIsTaken) {
  a().run({"ip", "link", "add", "name", "idle", "type", "veth", "peer", "name", "cut"});
  a().run({"ip", "address", "add", "10.79.0.1/24", "dev", "cut"});
  a().run({"ip", "link", "set", "cut", "up"});
  const std::string log = on(a(), [&] {
    std::map<std::string, std::string> obstacles;
    for (const hw::Device& device : hw::list_devices()) obstacles[device.rail] = device.obstacle;
    EXPECT_EQ(obstacles.at("udp:wire"), "");
    EXPECT_EQ(obstacles.at("dpdk:wire"), "");
    EXPECT_THAT(obstacles.at("udp:idle"), HasSubstr("ip link set idle up"));
    EXPECT_THAT(obstacles.at("dpdk:cut"), HasSubstr("check its cable"));

    log::set_default_level(log::Level::info);
    const hw::RailRequest request{{default_port, default_port}};
    const hw::Queues first = hw::open_best_rail(request);
    EXPECT_THAT([&] { hw::open_best_rail(request); }, testing::ThrowsMessage<Error>(HasSubstr("is in use")));
    ASSERT_TRUE(run({"ip", "link", "set", "wire", "down"}).ok());
    EXPECT_EQ(hw::open_best_rail(request).front()->info().device, "lo");
  });
  EXPECT_THAT(log, HasSubstr("chose udp:wire"));
}

TEST_F(Wire, TwoProcessesShareAnInterfaceByPort) {
  const Process echo = start_echo("dpdk:wire", {.host = &b()});
  on(b(), [&] {
    const auto second =
        hw::open_rails(std::array{std::string("dpdk:wire")}, {default_port, default_port + 1});
    EXPECT_EQ(second[0]->info().address.port, default_port + 1);
  });
  expect_traffic(a(), "dpdk:wire", TwoHosts::ip_b);
}

TEST_F(Wire, DpdkReachesAnotherSubnetThroughAGateway) {
  const Host far;
  join(b(), far, {.name = "far", .address_a = "10.78.0.1/24", .address_b = "10.78.0.2/24"});
  b().run({"sysctl", "-w", "net.ipv4.ip_forward=1"});
  a().run({"ip", "route", "add", "default", "via", TwoHosts::ip_b});
  far.run({"ip", "route", "add", "default", "via", "10.78.0.1"});
  const Process echo = start_echo("udp:far", {.host = &far});
  expect_traffic(a(), "dpdk:wire", "10.78.0.2");
  expect_traffic(a(), "dpdk:wire@10.77.0.11/24,gateway=10.77.0.2", "10.78.0.2");

  const std::string log = on(a(), [] {
    Caller caller("dpdk:wire@10.77.0.11/24", "10.78.0.2");
    const std::size_t taken = caller.flood(caller.echo(), 64);
    EXPECT_EQ(caller.rail().counters().send_failures.get(), taken);
  });
  EXPECT_EQ(occurrences(log, "Network is unreachable"), 1) << log;
}

// With the engine on top, since it is what must notice. The router's ICMP is of no help to a dpdk rail.
TEST_F(Wire, MessagesCrossAHopWithASmallerMtu) {
  const Host far;
  join(b(), far, {.name = "far", .address_a = "10.78.0.1/24", .address_b = "10.78.0.2/24", .mtu = 9000});
  for (const Host* host : {&a(), &b()}) host->run({"ip", "link", "set", "wire", "mtu", "9000"});
  b().run({"sysctl", "-w", "net.ipv4.ip_forward=1"});
  a().run({"ip", "route", "add", "default", "via", TwoHosts::ip_b});
  far.run({"ip", "route", "add", "default", "via", "10.78.0.1"});
  const std::string sluice = built("bin/sluice");
  const Process listener({sluice, "perf", "--listen"}, {{{"SLUICE_RAILS", "udp:far"}}, &far});
  for (const auto& [rail, mtu] :
       {std::pair{"udp:wire", "1500"}, {"udp:wire", "600"}, {"dpdk:wire", "1300"}}) {
    for (const auto& [subnet, link] : {std::pair{"10.77.0.0/24", "wire"}, {"10.78.0.0/24", "far"}}) {
      b().run({"ip", "route", "replace", subnet, "dev", link, "mtu", "lock", mtu});
    }
    const Outcome outcome = run({sluice, "perf", "10.78.0.2", "--test", "latency", "--size", "100000",
                                 "--seconds", "0.05", "--verify"},
                                {{{"SLUICE_RAILS", rail}}, &a()});
    EXPECT_TRUE(outcome.ok()) << rail << " across " << mtu << ": " << outcome;
  }
}

// pcap stands for the devices of which the driver knows nothing.
TEST_F(Wire, AnyDpdkDeviceStringWorks) {
  const Process echo = start_echo("dpdk:wire", {.host = &b()});
  on(a(), [] {
    Caller caller("dpdk:net_pcap0,rx_iface_in=wire,tx_iface=wire@10.77.0.11/24", TwoHosts::ip_b);
    ASSERT_TRUE(caller.reach());
    EXPECT_TRUE(caller.exchange(std::array{8U, 1472U, 100U}));
  });
}

TEST_F(Wire, DpdkReopensLeavesNoFileAndKeepsTheCallersAffinity) {
  on(a(), [] {
    const std::array places{"/run", "/dev/shm", "/dev/hugepages"};
    for (const char* place : places) mount("tmpfs", place, "tmpfs", 0, nullptr);  // the child's own
    ASSERT_EQ(mount("bpf", "/sys/fs/bpf", "bpf", 0, nullptr), 0);
    const auto files = [&] {
      std::vector<std::string> found;
      for (const char* place : {places[0], places[1], places[2], "/sys/fs/bpf"}) {
        std::error_code absent;
        for (const auto& entry : std::filesystem::recursive_directory_iterator(place, absent)) {
          if (entry.path() != "/sys/fs/bpf/xdp") found.push_back(entry.path());  // libxdp's lock, for all
        }
      }
      return found;
    };
    const std::vector<std::string> files_before = files();
    cpu_set_t before;
    cpu_set_t after;
    sched_getaffinity(0, sizeof before, &before);
    for (const char* spec : {"dpdk:wire", "dpdk:wire", af_xdp_b, af_xdp_b, memif_server, memif_server}) {
      const auto rail = open_rail(spec);
      EXPECT_EQ(files(), files_before) << spec;  // while it is open, so a kill leaves none either
    }
    sched_getaffinity(0, sizeof after, &after);
    EXPECT_TRUE(CPU_EQUAL(&before, &after));
  });
}

TEST_F(Wire, DpdkOnAnInterfaceRunsWithFewPrivilegesAndLittleLockedMemory) {
  const Process echo = start_echo("dpdk:wire", {.host = &b()});
  on(a(), [] {
    drop_capabilities(1U << CAP_NET_RAW | 1U << CAP_NET_ADMIN);
    const rlimit little{64 << 10, 64 << 10};
    setrlimit(RLIMIT_MEMLOCK, &little);
    Caller caller("dpdk:wire", TwoHosts::ip_b);
    expect_traffic(caller);
  });
}

TEST_F(Wire, FragmentsAreOnHugepagesOrItIsSaidOnce) {
  const std::string log = on(a(), [] {
    log::set_default_level(log::Level::info);
    const std::array<std::string, 3> specs{"udp:lo", "dpdk:wire", memif_server};
    for (const auto& rail : hw::open_rails(specs, {})) {
      std::cerr << (rail->info().hugepages ? "huge rail\n" : "plain rail\n");
    }
  });
  EXPECT_EQ(occurrences(log, "ordinary pages"), std::min(occurrences(log, "plain rail"), 1)) << log;
}

// The kernel refuses GSO on a socket that sends no checksums, as it does under IPsec.
TEST_F(Wire, UdpFallsBackWhenGsoIsRefusedAndSaysSoOnce) {
  const Process echo = start_echo("udp:wire", {.host = &b()});
  const std::string log = on(a(), [] {
    Caller caller("udp:wire", TwoHosts::ip_b);
    ASSERT_TRUE(hw::set_option(caller.rail().wait_descriptor(), SOL_SOCKET, SO_NO_CHECK, 1));
    expect_traffic(caller);
    EXPECT_EQ(caller.rail().counters().send_failures.get(), 0);
  });
  EXPECT_EQ(occurrences(log, "refused GSO"), 1) << log;
}

TEST_F(Wire, UdpCountsRefusedSendsAndSaysSoOnce) {
  const Process echo = start_echo("udp:wire", {.host = &b()});
  a().run({"nft", "table ip t { chain c { type filter hook output priority 0; udp dport 9 drop; }; }"});
  const std::string log = on(a(), [] {
    Caller caller("udp:wire", TwoHosts::ip_b);
    const std::size_t taken = caller.flood({caller.echo().ip, 9}, 128);
    EXPECT_EQ(caller.rail().counters().send_failures.get(), taken);
    expect_traffic(caller);
  });
  EXPECT_EQ(occurrences(log, "not permitted"), 1) << log;
  EXPECT_THAT(log, Not(HasSubstr("GSO")));
}

TEST_F(Wire, UdpHoldsWhatItPromisesWithCappedBuffers) {
  a().run({"ethtool", "-K", "wire", "tx-udp-segmentation", "off"});  // lone frames cost the receiver most
  const Process echo = start_echo("udp:wire", {.host = &b()});
  on(a(), [&] {
    Caller caller("udp:wire", TwoHosts::ip_b);
    ASSERT_TRUE(caller.reach());
    const auto capped = [&] {
      const Host::Visit visit = b().enter();
      std::vector<std::unique_ptr<hw::Driver>> rails;
      std::thread([&] {  // capabilities are a thread's own
        drop_capabilities();
        rails = hw::open_rails(std::array{std::string("udp:wire")}, {});
      })
          .join();
      return std::move(rails.front());
    }();
    const hw::RailInfo& info = capped->info();
    EXPECT_LE(info.receive_bytes, 2 * std::stoul(read_file("/proc/sys/net/core/rmem_max")));
    const std::size_t sent = caller.flood(info.address, info.receive_bytes / info.frame_size / 32 * 32);
    std::size_t arrived = 0;
    EXPECT_GT(sent, 0);
    EXPECT_TRUE(eventually([&] {
      while (const std::size_t more = capped->receive().size()) arrived += more;
      return arrived == sent;
    }));
  });
}

TEST_F(Wire, AWrongDpdkRailGetsOneLineWithTheFix) {
  const std::string log = on(a(), [] {
    const auto expect_refusal = [](const char* spec, const char* fix) {
      EXPECT_THAT([&] { open_rail(spec); }, testing::ThrowsMessage<Error>(AllOf(
                                                HasSubstr(spec), HasSubstr(fix), Not(HasSubstr("\n")))));
    };
    expect_refusal("dpdk:wirf", "wire (10.77.0.1/24)");
    expect_refusal("dpdk:lo", "use udp:lo");
    expect_refusal("dpdk:net_memif0", "like @10.0.0.1/24");
    expect_refusal("dpdk:net_af_xdp0@10.0.0.1/24", "add ,iface=NAME");
    expect_refusal("dpdk:net_af_xdp0,iface=wire@10.77.0.1/24", "use dpdk:wire");
    expect_refusal("dpdk:net_memif0,roll=server@10.0.0.1/24", "use role, socket");
    expect_refusal("dpdk:net_memif0,role=sever@10.0.0.1/24", "check its arguments");
    expect_refusal("dpdk:net_nonsense0@10.0.0.1/24", "check the name");
    expect_refusal("dpdk:fffe:fe:1f.7@10.0.0.1/24", "there is no PCI device fffe:fe:1f.7");
    expect_refusal("dpdk:wire,vlan=7", "name a VLAN interface");
    expect_refusal("dpdk:wire,mut=1400", "'mut=1400' is not an option");
    expect_refusal("dpdk:wire@10.77.0.11/24,mtu=9000", "ip link set wire mtu 9000");
    const auto holder = open_rail("dpdk:wire");  // none of those did any harm
    expect_refusal("dpdk:wire", "is in use");
    drop_capabilities();
    expect_refusal("dpdk:wire", "CAP_NET_RAW");
  });
  EXPECT_EQ(log, "");
}

}  // namespace
}  // namespace sluice::test
