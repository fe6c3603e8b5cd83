// What every driver must do, and then what each does on a host that is unkind to it. Rails are opened only
// in children, because DPDK does not survive a fork.
#include <gmock/gmock.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <filesystem>
#include <fstream>

#include "core/error.hpp"
#include "core/log.hpp"
#include "hw/socket.hpp"
#include "sluice/types.hpp"
#include "tests/hw/traffic.hpp"
#include "tests/support/files.hpp"
#include "tests/support/network.hpp"

namespace sluice::test {
namespace {

using testing::HasSubstr;
using testing::Not;

// Runs `body` in a child on `host`, and returns what that logged.
std::string on(const Host& host, const std::function<void()>& body) {
  const Outcome outcome = Process::fork(body, {.host = &host}).wait(2 * patience);
  EXPECT_TRUE(outcome.ok()) << outcome;
  return outcome.err;
}

void expect_traffic(Caller& caller, int rounds = 12) {
  ASSERT_TRUE(caller.reach());
  EXPECT_TRUE(caller.exchange_bursts(rounds));
}

void expect_traffic(const Host& host, const std::string& spec, const char* echo_ip) {
  on(host, [&] {
    Caller caller(spec, echo_ip);
    expect_traffic(caller);
  });
}

int occurrences(std::string_view text, std::string_view part) {
  int count = 0;
  for (auto at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

void drop_capabilities(std::uint32_t keep = 0) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> sets{{{keep, keep, 0}}};
  ASSERT_EQ(syscall(SYS_capset, &header, sets.data()), 0);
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

struct Pairing {
  const char* name;
  const char* caller;
  const char* echo;
  const char* echo_ip;
  int mtu = 1500;
};

void PrintTo(const Pairing& pairing, std::ostream* stream) { *stream << pairing.name; }

constexpr const char* own_ip = "10.77.0.12";  // which no kernel has
constexpr const char* af_packet_b = "dpdk:wire@10.77.0.12/24";
constexpr const char* af_xdp_b = "dpdk:net_af_xdp0,iface=wire@10.77.0.12/24";
constexpr const char* memif_server = "dpdk:net_memif0,role=server,socket=/link@10.99.0.1/24";
constexpr const char* memif_client = "dpdk:net_memif0,role=client,socket=/link@10.99.0.2/24";

constexpr std::array pairings{
    Pairing{"udp", "udp:wire", "udp:10.77.0.0/24", TwoHosts::ip_b},
    Pairing{"shared", "dpdk:wire", "dpdk:wire", TwoHosts::ip_b},
    Pairing{"udp_to_shared_jumbo", "udp:wire", "dpdk:wire", TwoHosts::ip_b, 9000},
    Pairing{"af_packet_to_udp", "dpdk:net_af_packet0,iface=wire@10.77.0.11/24", "udp:wire", TwoHosts::ip_b},
    Pairing{"af_xdp", "dpdk:net_af_xdp0,iface=wire@10.77.0.11/24", af_xdp_b, own_ip},
    Pairing{"udp_to_af_xdp", "udp:wire", af_xdp_b, own_ip},
    Pairing{"memif_to_server", memif_client, memif_server, "10.99.0.1"},
    Pairing{"memif_to_client_jumbo", "dpdk:net_memif0,role=server,socket=/link@10.99.0.1/24,mtu=9000",
            "dpdk:net_memif0,role=client,socket=/link@10.99.0.2/24,mtu=9000", "10.99.0.2", 9000},
};

class Conformance : public Wire, public testing::WithParamInterface<Pairing> {
 protected:
  [[nodiscard]] Process start_echo() const {
    const bool memif = std::string_view(GetParam().echo).starts_with("dpdk:net_memif");
    return test::start_echo(GetParam().echo, {.host = memif ? &a() : &b()});
  }

  void set_mtu() const {
    for (const Host* host : {&a(), &b()}) {
      host->run({"ip", "link", "set", "wire", "mtu", std::to_string(GetParam().mtu)});
    }
  }

  [[nodiscard]] static Caller open_caller() { return {GetParam().caller, GetParam().echo_ip}; }
};

INSTANTIATE_TEST_SUITE_P(Drivers, Conformance, testing::ValuesIn(pairings),
                         testing::PrintToStringParamName());

// It sends more frames than any pool has buffers, and falls silent after each burst. af_xdp hands sent
// buffers back only when more are sent.
TEST_P(Conformance, CarriesEverySizeAndBurstWholeAndClosesQuietly) {
  set_mtu();
  const Process echo = start_echo();
  on(a(), [] {
    Caller caller = open_caller();
    const hw::RailInfo& info = caller.rail().info();
    EXPECT_THAT(GetParam().caller, testing::StartsWith(info.driver + ':'));
    ASSERT_EQ(info.frame_size, GetParam().mtu - 28);
    ASSERT_TRUE(caller.reach());
    for (std::uint32_t size = 8; size < 72; ++size) {
      ASSERT_TRUE(caller.exchange(std::array{size, info.frame_size + 8 - size})) << size;
    }
    EXPECT_TRUE(caller.exchange_bursts(GetParam().mtu == 1500 ? 90 : 20));
    EXPECT_EQ(caller.rail().counters().send_failures.get(), 0);
    EXPECT_EQ(caller.rail().counters().fragments_in_use.get(), 0);
  });
  const Outcome outcome = echo.stop();
  EXPECT_TRUE(outcome.ok()) << outcome;
  EXPECT_EQ(occurrences(outcome.err, "\n"), occurrences(outcome.err, "waiting for its memif server"))
      << outcome;
  EXPECT_THAT(b().run({"ip", "link", "show", "wire"}), Not(HasSubstr("xdp")));
}

TEST_P(Conformance, OutlastsAnAbsentHostAndAStoppedPeer) {
  const Process echo = start_echo();
  on(a(), [&] {
    Caller caller = open_caller();
    ASSERT_TRUE(caller.reach());
    EXPECT_GT(caller.flood({Ipv4{raw(caller.echo().ip) + 100}, default_port}, 300), 0);
    expect_traffic(caller, 3);

    kill(echo.pid(), SIGSTOP);
    EXPECT_GT(caller.flood(caller.echo(), 3000), 0);
    kill(echo.pid(), SIGCONT);
    expect_traffic(caller, 3);
  });
}

TEST_P(Conformance, APeerKilledInMidTrafficStartsAgain) {
  const Process first = start_echo();
  const TempDir signs;
  const auto call = [&] {
    Caller caller = open_caller();
    expect_traffic(caller, 3);
    std::cout << "reached" << std::endl;
    while (!std::filesystem::exists(signs / "restarted")) caller.flood(caller.echo(), 32), usleep(1000);
    expect_traffic(caller, 3);
  };
  const Process caller = Process::fork(call, {.host = &a()});
  ASSERT_TRUE(caller.wait_for_output("reached")) << caller.wait();
  first.stop(SIGKILL);
  EXPECT_THAT(b().run({"ip", "link", "show", "wire"}), Not(HasSubstr("xdp")));
  const Process second = start_echo();
  write_file(signs / "restarted", "");
  const Outcome outcome = caller.wait();
  EXPECT_TRUE(outcome.ok()) << outcome;
}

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
    expect_refusal("dpdk:fffe:fe:1f.7@10.0.0.1/24", "vfio-pci");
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
