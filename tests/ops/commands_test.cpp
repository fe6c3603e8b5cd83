// The operator's subcommands, their completion, and the site's configuration.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sched.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <sstream>

#include "config/site.hpp"
#include "dataplane/wire/frame.hpp"
#include "tests/support/support.hpp"
#include "tools/sluice/doctor/checks.hpp"
#include "tools/sluice/doctor/firewall.hpp"
#include "tools/sluice/pcapng.hpp"

namespace sluice::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

Command sluice(Command arguments) {
  arguments.insert(arguments.begin(), built("bin/sluice"));
  return arguments;
}

std::string loopback(std::uint16_t port) { return "127.0.0.1:" + std::to_string(port); }

Launch through(const Daemon& daemon) {
  Launch launch = daemon.client();
  launch.environment["SLUICE_SAME_HOST"] = "off";
  return launch;
}

TEST(Commands, RefuseNonsenseInOneLineThatNamesIt) {
  for (const Command& arguments : std::vector<Command>{{"top", "--interval", "nan"},
                                                       {"top", "--count", "-1"},
                                                       {"ping", "--timeout", "0", "127.0.0.1"},
                                                       {"ping", "--count", "many", "127.0.0.1"},
                                                       {"capture", "--seconds", "inf", "-"},
                                                       {"doctor", "--fix"}}) {
    const Outcome outcome = run(sluice(arguments));
    EXPECT_EQ(outcome.exit_code, 2);
    EXPECT_THAT(outcome.err, HasSubstr(arguments[1]));
    EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 1) << outcome;
  }
}

TEST(Completion, OffersSubcommandsFlagsAndChoicesInEachShell) {
  const std::string share = source("packaging/completion/");
  // Each prints what its shell offers for a line.
  const std::vector<Command> shells{
      {"bash", "-c", R"(source "$0"; COMP_WORDS=($1) COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
                        _sluice "$COMP_WORDS" "${COMP_WORDS[-1]}"; echo "${COMPREPLY[*]}")",
       share + "bash-completion/completions/sluice"},
      {"fish", "--no-config", "-c", R"(source $argv[1]; echo (complete --do-complete $argv[2] | cut -f 1))",
       share + "fish/vendor_completions.d/sluice.fish"},
      {"zsh", "-f", source("tests/ops/complete.zsh"), share + "zsh/site-functions"}};
  const std::string sluice = built("bin/sluice");
  for (const Command& shell : shells) {
    for (const auto& [line, offered] : {std::pair{" p", "perf ping\n"},
                                        {" top --i", "--interval\n"},
                                        {" perf b --test la", "latency\n"},
                                        {" run -- mpirun --h", "\n"},
                                        {"d --rai", "--rail\n"}}) {
      Command command = shell;
      command.push_back(sluice + line);
      const Outcome outcome = run(command);
      EXPECT_EQ(outcome.out, offered) << shell.front() << line << outcome;
    }
  }
}

TEST(Check, TriesThisHostUnlessToldToReadOnlyTheFile) {
  for (const auto& [arguments, named] : std::vector<std::pair<Command, std::string>>{
           {{"--rail", "udp:absent0"}, "no interface named 'absent0'"},
           {{"--rail", "udp:lo", "--rail", "udp:127.0.0.0/8"}, "an earlier rail has 127.0.0.1"},
           {{"--rail", "dpdk:absent0"}, "rail 'dpdk:absent0'"},
           {{"--rail", "dpdk:0000:ff:1f.6@10.0.0.1/24"}, "rail 'dpdk:0000:ff:1f.6"},
           {{"--rail", "verbs:absent0"}, "rail 'verbs:absent0'"},
           {{"--rail", "udp:lo", "--cores", "8000"}, "core 8000"},
           {{"--rail", "udp:lo", "--metrics", "192.0.2.1:9733"}, "192.0.2.1 is not this host's"}}) {
    Command command{built("bin/sluiced"), "--check"};
    command.insert(command.end(), arguments.begin(), arguments.end());
    const Outcome outcome = run(command);
    EXPECT_EQ(outcome.exit_code, 1) << named;
    EXPECT_THAT(outcome.err, HasSubstr(named));
    command[1] = "--check-file";
    EXPECT_TRUE(run(command).ok()) << named;
  }
  const TempDir directory;
  write_file(directory / "site.toml", "rails = ['udp:lo',\n'UDP:lo,dscp=4']");
  EXPECT_THAT(run({built("bin/sluiced"), "--check-file", "--config", directory / "site.toml"}).err,
              HasSubstr("site.toml:2: rails: 'UDP:lo,dscp=4' is the same device"));
}

TEST(SiteConfiguration, GivesEmbeddedEndpointsTheirRailsAndNamesItsMistakes) {
  SLUICE_REQUIRE_NAMESPACES();
  const Host host;  // were the file ignored, the default rail would be a real interface
  const TempDir directory;
  const Daemon target({}, {.host = &host});
  const auto ping_with = [&](const std::string& text) {
    write_file(directory / "site.toml", "\xef\xbb\xbfsocket = '" + directory / "absent" + "'\r\n" + text);
    return run(
        sluice({"ping", "--count", "1", "--timeout", "30", loopback(target.port())}),
        {.environment{{"SLUICE_CONFIG", directory / "site.toml"}, {"SLUICE_LOG", "debug"}}, .host = &host});
  };
  const Outcome bypass = ping_with("rails = ['dpdk:0000:3b:00.0@10.0.0.1/24', 'dpdk:lo']\r\n");
  EXPECT_TRUE(bypass.ok()) << bypass;
  EXPECT_THAT(bypass.err, HasSubstr("rail udp:lo"));
  EXPECT_THAT(ping_with("rails = ['udp:absent0']").err, HasSubstr("absent0"));
  EXPECT_THAT(ping_with("\r\nrails = 'udp:lo'").err, HasSubstr("site.toml:3: rails"));
  EXPECT_THAT(ping_with("keyfile = 'misspelt'").err, HasSubstr("site.toml:2: keyfile"));

  const std::string daemons_keys =
      run({built("bin/sluiced"), "--check", "--config", directory / "site.toml"}).err;
  EXPECT_THAT(daemons_keys, testing::EndsWith(fmt::format(" {}\n", fmt::join(config::keys, ", "))));
}

TEST(Ping, CountsTheProbesThatAreLost) {
  const Daemon own;
  const Daemon lossy({"--rail", "udp:lo,loss=50%"});
  const Outcome outcome = run(sluice({"ping", loopback(lossy.port()), "--count", "24", "--interval", "0",
                                      "--timeout", "0.05", "--json"}),
                              own.client());
  ASSERT_TRUE(outcome.ok()) << outcome;
  const json result = json::parse(outcome.out);
  EXPECT_EQ(result.at("sent"), 24);
  EXPECT_LT(result.at("answered"), 24);
  EXPECT_GT(result.at("min_us"), 0);
}

TEST(Ping, FailsWhereNothingListens) {
  const Outcome outcome = run(sluice({"ping", loopback(free_port()), "--count", "1", "--timeout", "0.02"}));
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_THAT(outcome.err, HasSubstr("nothing answers"));
}

TEST(Top, PutsALossyPeerFirstAndShowsWhoSends) {
  const Daemon own;
  const Daemon clean;
  const Daemon lossy({"--rail", "udp:lo,loss=10%"});
  const std::array listeners{Process(sluice({"perf", "--listen"}), through(clean)),
                             Process(sluice({"perf", "--listen"}), through(lossy))};
  const TempDir directory;
  const std::string program = directory / "a\x1b[2Jb";
  std::filesystem::create_symlink(built("bin/sluice"), program);
  const Process client({program, "perf", loopback(clean.port()), loopback(lossy.port()), "--test", "rate",
                        "--size", "4K", "--load", "5K", "--seconds", "600"},
                       through(own));
  const std::string busy = " +[1-9][0-9.]+ ";
  const auto expected =
      AllOf(ContainsRegex("\nudp:lo" + busy), ContainsRegex("RAIL\n" + loopback(lossy.port()) + busy),
            ContainsRegex(loopback(clean.port()) + busy),
            ContainsRegex(fmt::format("\n{} +[0-9]+{}[^\n]* a .2Jb\n", client.pid(), busy)));
  std::string screen;
  EXPECT_TRUE(eventually([&] {
    screen = run(sluice({"top", "--count", "1", "--interval", "0.2"}), own.client()).out;
    return testing::Value(screen, expected);
  })) << screen;
  EXPECT_TRUE(eventually([&] {
    return testing::Value(run(sluice({"doctor"}), own.client()).out,
                          HasSubstr("path to " + loopback(lossy.port())));
  }));
}

// The findings of one check, on a made-up /proc and /sys.
doctor::Finding examine(void (*check)(const doctor::Setup&, doctor::Findings&), doctor::Setup setup,
                        const std::map<std::string, std::string>& files) {
  const TempDir root;
  for (const auto& [path, text] : files) write_file(root / path, text + '\n');
  setup.root = root.path();
  doctor::Findings findings;
  check(setup, findings);
  EXPECT_EQ(findings.back().fix.empty(), findings.back().level == doctor::Level::ok);
  return findings.back();
}

TEST(Doctor, JudgesTheKernelsSettingsByTheRailsInUse) {
  using namespace doctor;
  const doctor::Setup pci{.rails{"dpdk:0000:3b:00.0@10.0.0.1/24"}};
  const doctor::Setup kernel{.rails{"dpdk:eth1"}};
  EXPECT_EQ(examine(check_hugepages, pci, {}).level, Level::problem);
  EXPECT_EQ(examine(check_hugepages, kernel, {}).level, Level::warning);
  EXPECT_EQ(examine(check_hugepages, pci, {{"sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages", "64"}})
                .level,
            Level::ok);
  const std::map<std::string, std::string> only_large{
      {"sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages", "4"},
      {"sys/kernel/mm/hugepages/hugepages-1048576kB/free_hugepages", "3"}};
  EXPECT_EQ(examine(check_hugepages, pci, only_large).level, Level::ok);
  const Finding gigantic = examine(check_hugepages, {.rails{"udp:eth1"}}, only_large);
  EXPECT_THAT(gigantic.text, HasSubstr("3 of 4 of 1 GiB"));
  EXPECT_THAT(gigantic.fix, HasSubstr("echo 128 >/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages"));
  EXPECT_EQ(examine(check_iommu, pci, {}).level, Level::problem);
  EXPECT_EQ(examine(check_iommu, kernel, {}).level, Level::note);
  EXPECT_EQ(examine(check_iommu, pci, {{"sys/class/iommu/dmar0", ""}}).level, Level::ok);

  const auto buffers = [](const char* bytes) {
    return examine(check_socket_buffers, {},
                   {{"proc/sys/net/core/rmem_max", bytes}, {"proc/sys/net/core/wmem_max", "16777216"}});
  };
  EXPECT_THAT(buffers("212992").fix, HasSubstr("net.core.rmem_max=16777216"));
  EXPECT_EQ(buffers("16777216").level, Level::ok);

  const auto own = static_cast<hw::Core>(sched_getcpu());
  EXPECT_EQ(examine(check_cores, {.reserved_cores{own}}, {}).level, Level::warning);
  EXPECT_EQ(
      examine(check_cores, {.reserved_cores{own}}, {{"sys/devices/system/cpu/isolated", std::to_string(own)}})
          .level,
      Level::ok);
}

TEST(Doctor, FindsAKeyThatIsOpenUnusedOrOutOfTheDaemonsReach) {
  using namespace doctor;
  const TempDir directory;
  const std::string key = directory / "key";
  EXPECT_EQ(examine(check_key, {}, {}).level, Level::note);
  EXPECT_EQ(examine(check_key, {.key_file = key}, {}).level, Level::problem);
  const std::string made = run(sluice({"keygen", key})).out;
  EXPECT_THAT(examine(check_key, {.key_file = key, .user = "root"}, {}).text + '\n',
              testing::EndsWith(made.substr(key.size() + 1)));
  if (geteuid() == 0) {
    EXPECT_THAT(examine(check_key, {.key_file = key, .user = "nobody"}, {}).text,
                HasSubstr("miss a rotation"));
  }

  const Daemon daemon;
  Launch keyed = daemon.client();
  keyed.environment["SLUICE_KEY_FILE"] = key;
  EXPECT_THAT(run(sluice({"doctor"}), keyed).out, ContainsRegex("problem +key [^\n]*in the clear"));

  std::filesystem::permissions(key, std::filesystem::perms{0644});
  EXPECT_THAT(examine(check_key, {.key_file = key, .user = "root"}, {}).fix, HasSubstr("chmod"));
}

TEST(Doctor, FollowsAPacketThroughRealRules) {
  SLUICE_REQUIRE_NAMESPACES();
  using enum doctor::Passage::Verdict;
  const Host host;
  for (const auto& [rules, verdict] : std::vector<std::pair<const char*, doctor::Passage::Verdict>>{
           {"policy accept; tcp dport 7733 drop; udp dport != 7733 reject", open},
           {"policy accept; meta l4proto udp th dport 7000-8000 counter reject", blocked},
           {"policy drop; ct state established,related accept; iifname lo accept; tcp dport 22 accept",
            blocked},
           {"policy drop; iifname \"wi*\" udp dport { 53, 7733 } accept", open},
           {"policy drop; ip saddr 10.0.0.0/8 accept", uncertain},
           {"policy drop; jump allowed", open},
           {"policy drop; ct state vmap { established : accept, invalid : drop }; jump empty", blocked},
           {"policy accept; iifname vmap { wire : goto empty }; drop", open},
       }) {
    host.run(
        {"nft",
         fmt::format(
             "flush ruleset; table inet site {{ set ports {{ type inet_service; elements = {{ 7733 }}; }}; "
             "chain empty {{ }}; chain allowed {{ udp dport @ports accept; }}; "
             "chain input {{ type filter hook input priority 0; {}; }}; }}",
             rules)});
    EXPECT_EQ(doctor::follow_packet(host.run({"nft", "--json", "list", "ruleset"}), "wire", 7733).verdict,
              verdict)
        << rules;
  }
}

TEST(Doctor, FindsWhatIsWrongWithAHostAndItsFixOpensThePort) {
  SLUICE_REQUIRE_NAMESPACES();
  const TwoHosts hosts({.mtu = 1400});
  hosts.a.run(
      {"nft",
       "table ip site { chain input { type filter hook input priority 0; policy drop; iif lo accept; }; }"});
  const Daemon daemon({"--rail", "udp:wire"}, {.host = &hosts.a});
  const Command ping =
      sluice({"ping", TwoHosts::ip_a, "--count", "2", "--interval", "0", "--timeout", "0.1"});
  EXPECT_FALSE(run(ping, {.host = &hosts.b}).ok());

  const Outcome outcome =
      run({"prlimit", "--nofile=256", built("bin/sluice"), "doctor", "--json"}, daemon.client());
  EXPECT_EQ(outcome.exit_code, 1) << outcome;
  std::multimap<std::string, json> findings;
  const json report = json::parse(outcome.out);
  for (const json& finding : report.at("findings")) {
    if (finding.at("level") != "ok") findings.emplace(finding.at("topic"), finding);
  }
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("wire has an MTU of 1400"), HasSubstr("only 256"), HasSubstr("udp:wire")));
  ASSERT_EQ(findings.count("firewall"), 1);
  hosts.a.run({"sh", "-c", findings.find("firewall")->second.at("fix")});
  EXPECT_TRUE(eventually([&] { return run(ping, {.host = &hosts.b}).ok(); }));
  const Outcome after = run(sluice({"doctor"}), daemon.client());
  EXPECT_TRUE(after.ok()) << after;
}

TEST(Doctor, ReportsAWrongConfigurationOrAMissingDevice) {
  const TempDir directory;
  for (const auto& [text, named] :
       {std::pair{"\nrials = []", "site.toml:2"}, {"rails = ['udp:absent0']", "udp:absent0: there is no"}}) {
    write_file(directory / "site.toml", text);
    const Outcome outcome = run(sluice({"doctor", "--socket", directory / "absent"}),
                                {.environment{{"SLUICE_CONFIG", directory / "site.toml"}}});
    EXPECT_EQ(outcome.exit_code, 1);
    EXPECT_THAT(outcome.out, ContainsRegex(std::string("problem [^\n]*") + named));
  }
}

// A line for each frame, with the fields separated by spaces.
std::string dissect(const std::string& file, const Command& fields) {
  Command command{"tshark", "-n",          "-X", "lua_script:" + source("packaging/sluice.lua"),
                  "-r",     file,          "-T", "fields",
                  "-E",     "separator=/s"};
  for (const std::string& field : fields) command.insert(command.end(), {"-e", field});
  const Outcome outcome = run(command);
  EXPECT_TRUE(outcome.ok()) << outcome;
  return outcome.out;
}

// A chunk's last field is in the right place only if all before it are.
TEST(Dissector, AgreesWithTheStructsOfTheFormat) {
  using namespace dataplane;
  const TempDir directory;
  tools::PcapngFile file(directory / "frames.pcapng", UINT32_MAX);
  file.add_interface("made up");
  ipc::CaptureRing::Frame frame{.local{Ipv4{1}, 7733}, .remote{Ipv4{2}, 7733}};
  FrameWriter writer(frame.bytes);
  store(writer.add(chunk::Ack{.opens = 1}, sizeof(chunk::AckRange)).data(), chunk::AckRange{.count = 2});
  writer.add(chunk::Ping{});
  writer.add(chunk::Open{.serial = 3});
  writer.add(chunk::Credit{.recall = 4});
  writer.add(chunk::Close{.opens = 5});
  writer.add(chunk::Stream{.offset = 6}, 1).front() = std::byte{0xab};
  writer.add(chunk::Bulk{.offset = 7}, 1).front() = std::byte{0xcd};
  chunk::Hello hello;
  hello.rails.back().receive_bytes = 8;
  writer.add(hello);
  writer.add(chunk::Pair{.placed = 12});
  writer.add(chunk::Reset{.cause = Errc{9}});
  writer.add(chunk::Lookup{.flow = 13, .port = 14}, 1).front() = std::byte{'x'};
  writer.add(chunk::Found{.error = Errc{10}});
  frame.size = writer.seal({.number = 11});
  file.add_frame(0, frame);
  frame.bytes[frame.size - 1] ^= std::byte{1};
  file.add_frame(0, frame);
  frame.size -= 2;
  file.add_frame(0, frame);
  file.flush();

  EXPECT_THAT(
      dissect(directory / "frames.pcapng",
              {"sluice.number", "sluice.ack.opens", "sluice.ack.count", "sluice.open.serial",
               "sluice.credit.recall", "sluice.close.opens", "sluice.stream.offset", "sluice.stream.data",
               "sluice.bulk.offset", "sluice.bulk.data", "sluice.hello.receive_bytes", "sluice.pair.placed",
               "sluice.reset.cause", "sluice.lookup.flow", "sluice.lookup.port", "sluice.lookup.name",
               "sluice.found.error", "sluice.unknown", "_ws.expert.message"}),
      testing::MatchesRegex("11 1 2 3 4 5 6 ab 7 cd [0,]*8 12 9 13 14 x 10  \n"
                            "[^\n]* x 11  Wrong checksum\n"
                            "[^\n]* x   Wrong checksum,Too short\n"));
}

TEST(Dissector, FollowsSealedFramesOnAnyPort) {
  SLUICE_REQUIRE_NAMESPACES();  // and so root, for the capture
  const TempDir directory;
  const std::string key = directory / "key";
  ASSERT_TRUE(run(sluice({"keygen", key})).ok());
  const Daemon daemon({"--key-file", key});
  const Daemon other({"--key-file", key});
  const Process listener(sluice({"perf", "--listen"}), through(other));
  const Process capture(sluice({"capture", directory / "a.pcapng"}), daemon.client());
  ASSERT_TRUE(capture.wait_for_output("capturing")) << capture.err();
  ASSERT_TRUE(
      run(sluice({"perf", loopback(other.port()), "--test", "latency", "--seconds", "1e-9"}), through(daemon))
          .ok());
  ASSERT_TRUE(capture.stop().ok());

  const std::string frames =
      dissect(directory / "a.pcapng", {"_ws.col.Info", "sluice.epoch", "sluice.salt", "sluice.nonce",
                                       "sluice.tag", "sluice.ciphertext", "_ws.expert.message"});
  const std::string control = "sealed control 1 [0-9a-f]{32}  [0-9a-f]{32} [0-9a-f]+ \n";
  const std::string data = "#[0-9]+ sealed 1  0x[0-9a-f]{8} [0-9a-f]{32} [0-9a-f]+ \n";
  EXPECT_THAT(frames, AllOf(testing::MatchesRegex('(' + control + '|' + data + ")+"), ContainsRegex(control),
                            ContainsRegex(data)));
}

class Capture : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Drivers, Capture, testing::Values("udp", "dpdk"));

TEST_P(Capture, RecordsEveryByteOfATransferForTshark) {
  SLUICE_REQUIRE_NAMESPACES();
  if (!std::filesystem::exists(built("lib/libsluice-dpdk-driver.so")) && GetParam() == "dpdk")
    SLUICE_SKIP("DPDK is absent");
  const TwoHosts hosts;
  const TempDir directory;
  const Daemon daemon({"--rail", GetParam() + ":wire"}, {.host = &hosts.a});
  const Process listener(sluice({"perf", "--listen"}), {.host = &hosts.b});
  const Process capture(sluice({"capture", directory / "a.pcapng"}), daemon.client());
  ASSERT_TRUE(capture.wait_for_output("capturing")) << capture.err();
  EXPECT_THAT(run(sluice({"capture", directory / "b.pcapng"}), daemon.client()).err,
              HasSubstr("another capture"));

  const Outcome sent =
      run(sluice({"perf", TwoHosts::ip_b, "--test", "latency", "--size", "300K", "--seconds", "1e-9"}),
          daemon.client());
  ASSERT_TRUE(sent.ok()) << sent;
  EXPECT_THAT(capture.stop().err, HasSubstr(" 0 missed"));

  std::istringstream lines(dissect(directory / "a.pcapng", {"frame.interface_name", "ip.src", "udp.length",
                                                            "_ws.col.Info", "_ws.expert.message"}));
  std::map<std::string, int> bytes_from;
  for (std::string rail, from, rest; lines >> rail >> from;) {
    int length = 0;
    std::getline(lines >> length, rest);
    EXPECT_EQ(rail, GetParam() + ":wire");
    EXPECT_THAT(rest, testing::MatchesRegex(" (#[0-9]+ )?[a-z, ]+"));
    bytes_from[from] += length;
  }
  EXPECT_GT(bytes_from[TwoHosts::ip_a], 300 << 10);
  EXPECT_GT(bytes_from[TwoHosts::ip_b], 300 << 10);
  EXPECT_TRUE(eventually([&] {
    return run(sluice({"capture", "-", "--seconds", "0.01"}), daemon.client()).ok();
  }));
}

}  // namespace
}  // namespace sluice::test
