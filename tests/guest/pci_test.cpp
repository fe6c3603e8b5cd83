// The dpdk driver on emulated PCI NICs. It runs under `scripts/guest --numa --nics virtio --nics e1000e`.
#include <dlfcn.h>
#include <fcntl.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "core/bytes.hpp"
#include "core/environment.hpp"
#include "core/error.hpp"
#include "hw/devices.hpp"
#include "hw/interfaces.hpp"
#include "hw/rails.hpp"
#include "tests/hw/conformance.hpp"
#include "tests/support/daemon.hpp"
#include "tests/support/files.hpp"

namespace sluice::test {
namespace {

using testing::HasSubstr;

// `nic` is VIRTIO_A, E1000E_B and so on. Each B is on NUMA node 1.
std::string address_of(const std::string& nic) {
  return environment(("GUEST_" + nic).c_str()).value_or("none");
}

std::string rail_on(const std::string& nic, const std::string& options = "") {
  return "dpdk:" + address_of(nic) + (nic.ends_with('A') ? "@10.66.0.1/24" : "@10.66.0.2/24") + options;
}

constexpr const char* ip_b = "10.66.0.2";

INSTANTIATE_TEST_SUITE_P(Pci, Conformance,
                         testing::ValuesIn(std::vector<Pairing>{
                             {"virtio_vlan", rail_on("VIRTIO_A", ",vlan=7"), rail_on("VIRTIO_B", ",vlan=7"),
                              ip_b, Pairing::Place::guest},
                             {"e1000e_jumbo", rail_on("E1000E_A", ",mtu=9000"),
                              rail_on("E1000E_B", ",mtu=9000"), ip_b, Pairing::Place::guest, 9000},
                         }),
                         testing::PrintToStringParamName());

void shell(const std::string& commands) {
  const Outcome outcome = run({"sh", "-ec", commands});
  ASSERT_TRUE(outcome.ok()) << commands << ": " << outcome;
}

void expect_refusal(const std::string& spec, const char* fix) {
  EXPECT_THAT([&] { open_rail(spec); },
              testing::ThrowsMessage<Error>(AllOf(HasSubstr(spec), HasSubstr(fix))));
}

std::string obstacle_listed_for(const std::string& nic) {
  for (const hw::Device& device : hw::list_devices()) {
    if (device.rail.starts_with("dpdk:" + address_of(nic))) return device.obstacle;
  }
  return "not listed";
}

// Another driver has the NIC while this lives. `translation` is what the IOMMU then does: DMA or identity.
class Rebound {
 public:
  Rebound(const std::string& nic, const std::string& driver, const std::string& translation = "DMA")
      : folder_("/sys/bus/pci/devices/" + address_of(nic)) {
    bind(driver, translation);
  }
  Rebound(const Rebound&) = delete;
  Rebound& operator=(const Rebound&) = delete;
  ~Rebound() { bind("vfio-pci", "DMA"); }

  [[nodiscard]] const std::string& folder() const { return folder_; }

 private:
  void bind(const std::string& driver, const std::string& translation) const {
    shell("modprobe " + driver + "; cd " + folder_ + "; echo " + driver +
          " > driver_override; basename $PWD > driver/unbind;"
          "grep -q " +
          translation + " iommu_group/type || echo " + translation +
          " > iommu_group/type;"
          "basename $PWD > /sys/bus/pci/drivers_probe");
  }

  std::string folder_;
};

class Pci : public testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(in_guest()) << "run this under scripts/guest"; }
};

// Linux is the judge of the tags and of the checksums that the NIC fills in.
TEST_F(Pci, TalksToAKernelOverAVlanInJumboFramesAndLeavesItItsPort) {
  const Rebound kernels("E1000E_B", "e1000e");
  shell("ip link set $(ls " + kernels.folder() + "/net) name nic mtu 9000 up");
  shell(
      "ip link add link nic name tagged up type vlan id 7; ip address add 10.66.0.2/24 dev tagged;"
      "ethtool -K nic rx off");
  const Process echo = start_echo("udp:tagged", {});
  in_child([] {
    Caller caller(rail_on("E1000E_A", ",vlan=7,mtu=9000"), ip_b);
    expect_traffic(caller, 6);
    const Process ping({"ping", "-c1", "-w30", "-s", "8972", "10.66.0.1"});
    EXPECT_TRUE(eventually([&] {
      caller.rail().receive();
      return !ping.running();
    }));
    EXPECT_TRUE(ping.wait().ok()) << ping.wait();

    expect_refusal(rail_on("E1000E_B"), "the kernel's e1000e");
    EXPECT_THAT(obstacle_listed_for("E1000E_B"), HasSubstr("--bind vfio-pci"));
  });
}

void send_one(hw::Driver& rail, NetAddress to, std::uint8_t flow) {
  hw::Fragment& frame = rail.reserve().front();
  frame = {frame.data, 8, to, flow};
  rail.transmit(1);
}

long free_hugepages(int node) {
  return std::stol(read_file("/sys/devices/system/node/node" + std::to_string(node) +
                             "/hugepages/hugepages-2048kB/free_hugepages"));
}

// Every queue answers what it gets, though only one of them hears ARP.
void expect_flows_to_spread(hw::Driver& near, const hw::Queues& far) {
  for (std::uint8_t flow = 0; flow < hw::flow_count; ++flow) send_one(near, far[0]->info().address, flow);
  std::set<std::uint16_t> used;
  std::size_t answers = 0;
  EXPECT_TRUE(eventually([&] {
    for (const auto& queue : far) {
      queue->wait_descriptor();
      for (std::size_t count = queue->receive().size(); count > 0; --count) {
        used.insert(queue->info().queue);
        send_one(*queue, near.info().address, 0);
      }
    }
    near.wait_descriptor();
    answers += near.receive().size();
    return answers == hw::flow_count;
  })) << answers;
  EXPECT_GT(used.size(), 2);
}

void expect_to_follow_the_cable(hw::Driver& rail, const std::string& cable) {
  for (const bool up : {false, true}) {
    std::ofstream(environment("GUEST_CABLES").value_or(""))
        << "set_link " << cable << (up ? " on" : " off") << std::endl;
    EXPECT_TRUE(eventually([&] { return rail.link_up(Clock::now()) == up; })) << cable << ' ' << up;
  }
}

// Of the emulated NICs, only vmxnet3 drops what it has no buffer for; the others hold it back.
void expect_the_nic_to_count_its_drops() {
  const auto sender = open_rail(rail_on("VMXNET3_A"));
  const auto idle = open_rail(rail_on("VMXNET3_B"));
  EXPECT_TRUE(eventually([&] {
    send_one(*sender, idle->info().address, 0);
    sender->receive();
    return !idle->receive().empty();
  }));
  EXPECT_EQ(idle->counters().receive_drops.get(), 0);
  EXPECT_TRUE(eventually([&] {
    for (int frame = 0; frame < 256 && !sender->reserve().empty(); ++frame)
      send_one(*sender, idle->info().address, 0);
    sender->receive();
    idle->wait_descriptor();
    idle->receive();  // far less than was sent
    return idle->counters().receive_drops.get() != 0;
  }));
}

// As the driver of a virtual function does when its host resets it.
void raise_reset_on_first_port() {
  constexpr int reset_event = 3;
  void* const plugin = dlopen(built("lib/libsluice-dpdk-driver.so").c_str(), RTLD_NOW);
  const auto raise =
      reinterpret_cast<int (*)(void*, int, void*)>(dlsym(plugin, "rte_eth_dev_callback_process"));
  ASSERT_NE(raise, nullptr);
  raise(dlsym(plugin, "rte_eth_devices"), reset_event, nullptr);
}

// QEMU sometimes aborts under that NIC, so run this by hand: with `scripts/guest --nics vmxnet3` and
// --gtest_also_run_disabled_tests.
TEST_F(Pci, DISABLED_TheNicCountsWhatItDrops) { in_child(expect_the_nic_to_count_its_drops); }

// One process, because starting DPDK is what takes the time here.
TEST_F(Pci, HasQueuesOnItsNodeKnowsItsLinkAndKeepsToItsVlan) {
  const std::string log = in_child([] {
    const auto near = open_rail(rail_on("VIRTIO_A"));
    {
      const std::array before{free_hugepages(0), free_hugepages(1)};
      const hw::Queues far = hw::open_queues(rail_on("VIRTIO_B"), {.queues = 6});
      ASSERT_EQ(far.size(), 4);
      EXPECT_EQ(far[0]->info().numa_node, 1);
      EXPECT_TRUE(far[0]->info().hugepages);
      EXPECT_LE(before[0] - free_hugepages(0), 1);
      EXPECT_GE(before[1] - free_hugepages(1), 12);
      expect_flows_to_spread(*near, far);
      expect_to_follow_the_cable(*far[3], "virtio_b");
    }

    const hw::Queues without_rss = hw::open_queues(rail_on("E1000E_A"), {.queues = 2});
    ASSERT_EQ(without_rss.size(), 1);
    hw::Driver& untagged = *without_rss[0];
    EXPECT_EQ(untagged.info().megabits_per_second, 1000);
    const auto tagged = open_rail(rail_on("E1000E_B", ",vlan=8"));
    send_one(untagged, tagged->info().address, 0);
    send_one(*tagged, untagged.info().address, 0);
    EXPECT_TRUE(eventually([&] {
      for (hw::Driver* rail : {&untagged, tagged.get()}) {
        rail->wait_descriptor();
        EXPECT_TRUE(rail->receive().empty());
      }
      return untagged.counters().send_failures.get() + tagged->counters().send_failures.get() ==
             2;  // ARP gave up
    }));
    expect_to_follow_the_cable(untagged, "e1000e_a");

    raise_reset_on_first_port();
    EXPECT_TRUE(eventually([&] { return !near->link_up(Clock::now()); }));
  });
  EXPECT_EQ(occurrences(log, "was reset or removed"), 1) << log;
  EXPECT_EQ(occurrences(log, "has no link; check its cable"), 2) << log;
}

TEST_F(Pci, APortWithNoIommuWorksForRootAndTellsOthersWhyNot) {
  const Rebound bare("E1000E_A", "uio_pci_generic", "identity");
  in_child([] {
    const auto near = open_rail(rail_on("E1000E_A"));
    const auto far = open_rail(rail_on("E1000E_B"));
    EXPECT_TRUE(eventually([&] {
      send_one(*near, far->info().address, 0);
      near->receive();
      return !far->receive().empty();
    }));
    drop_capabilities();
    EXPECT_THAT(obstacle_listed_for("E1000E_A"), HasSubstr("needs root and hugepages"));
  });
}

// Left to itself a daemon would poll on the last core, which is on node 1.
TEST_F(Pci, ADaemonPollsBesideItsNicAndServesAPeerWithTwoQueues) {
  std::ofstream("/sys/bus/pci/devices/" + address_of("VIRTIO_A") + "/numa_node") << 0;
  const Daemon near({"--rail", rail_on("VIRTIO_A")});
  EXPECT_TRUE(near.process().wait_for_output("polling on core 0\n")) << near.process().err();
  const Daemon far({"--rail", rail_on("VIRTIO_B"), "--cores", "0,1"});
  EXPECT_TRUE(far.process().wait_for_output("polling on core 1,0\n")) << far.process().err();

  const std::string sluice = built("bin/sluice");
  Launch calling = near.client();
  calling.environment["SLUICE_SAME_HOST"] = "off";
  const Process listener({sluice, "perf", "--listen"}, far.client());
  const Outcome outcome =
      run({sluice, "perf", ip_b + (':' + std::to_string(far.port())), "--test", "bandwidth", "--size",
           "100000", "--window", "2", "--seconds", "0.2", "--verify"},
          calling);
  EXPECT_TRUE(outcome.ok()) << outcome << far.process().err();
  EXPECT_GT(far.metric("sluice_rx_frames_total"), 60);
}

TEST_F(Pci, APortThatIsBusyMissingOrForbiddenIsNamedWithTheRemedy) {
  EXPECT_EQ(obstacle_listed_for("VIRTIO_A"), "");
  in_child([] {
    const Fd holder(
        open(("/dev/vfio/" +
              std::filesystem::read_symlink("/sys/bus/pci/devices/" + address_of("VIRTIO_A") + "/iommu_group")
                  .filename()
                  .string())
                 .c_str(),
             O_RDWR));
    expect_refusal(rail_on("VIRTIO_A"), "is busy; stop the process");
    EXPECT_THAT(obstacle_listed_for("VIRTIO_A"), HasSubstr("is busy"));
    expect_refusal("dpdk:0000:00:1e.0@10.66.0.1/24", address_of("VIRTIO_A").c_str());
    expect_refusal("dpdk:" + address_of("VIRTIO_B"), "like @10.0.0.1/24");
    ASSERT_EQ(seteuid(65534), 0);
    expect_refusal(rail_on("VIRTIO_B"), "chown USER /dev/vfio/");
    ASSERT_EQ(seteuid(0), 0);
    EXPECT_EQ(open_rail(rail_on("VIRTIO_B"))->info().numa_node, 1);  // none of those did any harm
  });
}

// DPDK's tap driver stands in for ConnectX: it too leaves the kernel its interface, and obeys the same flow
// rule.
TEST_F(Pci, AnIsolatedPortTakesOnlyItsOwnFramesFromTheKernel) {
  shell("modprobe tun");
  const TwoHosts hosts;
  const Process echo = start_echo("udp:wire", {.host = &hosts.b});
  hosts.a.run({"ip", "link", "set", "wire", "allmulticast", "on"});
  hosts.b.run({"ethtool", "-K", "wire", "tx", "off"});  // a NIC gets no runs of frames
  in_child(
      [&] {
        expect_refusal("dpdk:net_tap0,remote=wire@10.77.0.9/24", "ip address add 10.77.0.9/24 dev wire");
        Caller caller("dpdk:net_tap0,iface=aside,remote=wire,mtu=1400", TwoHosts::ip_b);
        expect_traffic(caller, 6);
        EXPECT_GT(std::stol(read_file("/sys/class/net/aside/statistics/tx_packets")), 100);  // to DPDK
        EXPECT_GT(std::stol(read_file("/sys/class/net/aside/statistics/rx_packets")), 100);
        EXPECT_EQ(read_file("/sys/class/net/wire/mtu"), "1500\n");
        EXPECT_TRUE(hw::link_named("wire").all_multicast);
        hosts.b.run({"ip", "neighbour", "flush", "all"});
        hosts.b.run({"ping", "-c1", "-w30", TwoHosts::ip_a});  // answered while the rail is not even polled
      },
      &hosts.a);
}

}  // namespace
}  // namespace sluice::test
