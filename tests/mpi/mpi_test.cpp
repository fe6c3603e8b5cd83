// Unmodified MPI programs under `sluice run`. A job that passes may have passed on another transport,
// so every test also reads what Sluice says that it carried.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>
#include <vector>

#include "tests/mpi/cluster.hpp"

namespace sluice::test {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr int no_micromamba = 77;  // from scripts/mpi-install

Command on_sluice(const Command& job) { return Command{built("bin/sluice"), "run", "--"} + job; }

// The number after each `label` in `text`.
std::vector<long> numbers_after(const std::string& label, const std::string& text) {
  std::vector<long> numbers;
  for (std::size_t at = text.find(label); at != std::string::npos; at = text.find(label, at + 1)) {
    numbers.push_back(std::strtol(text.c_str() + at + label.size(), nullptr, 10));
  }
  return numbers;
}

// How many puts, gets and atomics each endpoint sent through its engine, which is the last route in its line.
std::vector<long> engine_accesses(const Outcome& job) {
  std::vector<long> counts;
  std::istringstream lines(job.err);
  for (std::string line; std::getline(lines, line);) {
    if (const std::size_t end = line.rfind(" accesses"); end != std::string::npos) {
      counts.push_back(std::stol(line.substr(line.rfind(' ', end - 1))));
    }
  }
  return counts;
}

void expect_carried_by_sluice(const Cluster& cluster, const Outcome& job, int ranks) {
  // Each rank's line of counts. With two ranks on each host, every one has a peer on the other.
  const char* route = cluster.daemon_a() ? "; daemon" : cluster.spans_hosts() ? "; embedded" : "; shm";
  const auto sent = numbers_after(std::string(route) + ": sent ", job.err);
  // Open MPI 5 opens a second endpoint for its windows.
  EXPECT_THAT(sent, testing::Contains(testing::Gt(0)).Times(ranks)) << job;
  if (!cluster.daemon_b()) return;
  for (const Daemon* daemon : {&*cluster.daemon_a(), &*cluster.daemon_b()}) {
    EXPECT_GT(daemon->metric("sluice_tx_frames_total"), 100);
    EXPECT_GT(daemon->metric("sluice_rx_frames_total"), 100);
    EXPECT_TRUE(eventually([&] { return daemon->metric("sluice_clients") == 0; }));
  }
}

class Mpi : public testing::Test {
 protected:
  void SetUp() override { SLUICE_REQUIRE_NAMESPACES(); }
};

class Applications : public Mpi, public testing::WithParamInterface<Layout> {};
INSTANTIATE_TEST_SUITE_P(Mpi, Applications,
                         testing::Values(Layout::one_host, Layout::two_hosts, Layout::two_daemons),
                         [](const auto& layout) {
                           if (layout.param == Layout::one_host) return "OneHost";
                           return layout.param == Layout::two_hosts ? "TwoHosts" : "TwoDaemons";
                         });

TEST_P(Applications, HpcChallengePassesItsOwnChecks) {
  const Cluster cluster(GetParam());
  std::filesystem::copy(source("tests/mpi/hpccinf.txt"), cluster.folder().path());
  const Outcome job =
      cluster.run(on_sluice(Command{"mpirun.openmpi"} + cluster.open_mpi_flags(4) + Command{"hpcc"}));
  ASSERT_TRUE(job.ok()) << job;
  const std::string report = read_file(cluster.folder() / "hpccoutf.txt");
  for (const char* line :
       {"\nSuccess=1\n", "\nCommWorldProcs=4\n", "\nMPIRandomAccess_Errors=0\n", "PASSED"}) {
    EXPECT_THAT(report, HasSubstr(line));
  }
  EXPECT_THAT(report, Not(HasSubstr("FAILED")));
  expect_carried_by_sluice(cluster, job, 4);
}

std::string thermodynamic_table(const Outcome& job) {
  const std::size_t begin = job.out.find("Step ");
  return begin == std::string::npos ? "" : job.out.substr(begin, job.out.find("Loop time") - begin);
}

TEST_P(Applications, LammpsPrintsTheSameTableAsOnTheStockTransport) {
  const Cluster cluster(GetParam());
  const Command melt = Command{"mpirun.openmpi"} + cluster.open_mpi_flags(4) +
                       Command{"lmp", "-log", "none", "-in", "/usr/share/lammps/examples/melt/in.melt"};
  const Outcome job = cluster.run(on_sluice(melt));
  ASSERT_TRUE(job.ok()) << job;
  expect_carried_by_sluice(cluster, job, 4);
  const Outcome stock = cluster.run(Command{"env", "OMPI_MCA_mpi_yield_when_idle=1"} + melt);
  ASSERT_THAT(thermodynamic_table(stock), HasSubstr(" 250 ")) << stock;
  EXPECT_EQ(thermodynamic_table(job), thermodynamic_table(stock));
}

// The parameter is the name that scripts/mpi-install knows, or Debian's own openmpi4.
class Implementations : public Mpi, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    SLUICE_REQUIRE_NAMESPACES();
    Command compiler{"mpicc.openmpi"};
    if (GetParam() != "openmpi4") {
      const Outcome install = run({source("scripts/mpi-install"), GetParam()}, {}, 10 * patience);
      if (install.exit_code == no_micromamba) SLUICE_SKIP(install.err);
      ASSERT_TRUE(install.ok()) << install;
      const std::string prefix = install.out.substr(0, install.out.find('\n'));
      compiler = {prefix + "/bin/mpicc", "-Wl,-rpath," + prefix + "/lib"};
      launcher_ = prefix + "/bin/mpiexec";
    }
    const Outcome compiled =
        run(compiler + Command{source("tests/mpi/exercise.c"), "-pthread", "-o", program_},
            {.environment{{"OMPI_CC", "gcc"}, {"MPICH_CC", "gcc"}}});
    ASSERT_TRUE(compiled.ok()) << compiled;
  }

  [[nodiscard]] Command job(const Cluster& cluster, int ranks) const {
    const Command flags = GetParam() == "mpich5" ? cluster.mpich_flags(ranks) : cluster.open_mpi_flags(ranks);
    return Command{launcher_} + flags + Command{program_};
  }

  void expect_to_pass(Layout layout, int ranks, const Command& arguments = {}) const {
    const Cluster cluster(layout);
    const Outcome outcome = cluster.run(on_sluice(job(cluster, ranks) + arguments));
    ASSERT_TRUE(outcome.ok()) << outcome;
    EXPECT_THAT(outcome.out, HasSubstr(std::to_string(ranks) + " ranks passed"));
    EXPECT_THAT(outcome.err, Not(HasSubstr("Open MPI failed"))) << "it exits with 0 all the same";
    expect_carried_by_sluice(cluster, outcome, ranks);
  }

 private:
  TempDir folder_;
  std::string program_ = folder_ / "exercise";
  std::string launcher_ = "mpirun.openmpi";
};
INSTANTIATE_TEST_SUITE_P(Mpi, Implementations, testing::Values("openmpi4", "openmpi5", "mpich5"),
                         [](const auto& name) { return name.param; });

TEST_P(Implementations, RunOnOneHost) { expect_to_pass(Layout::one_host, 2); }

TEST_P(Implementations, RunAcrossHosts) { expect_to_pass(Layout::two_hosts, 4); }

class OwnVerbs : public Implementations {};
INSTANTIATE_TEST_SUITE_P(Mpi, OwnVerbs, testing::Values("openmpi5"),
                         [](const auto& name) { return name.param; });

// DPDK's drivers must load beside the libibverbs that the MPI brought with it.
TEST_P(OwnVerbs, RunsOnEmbeddedDpdkRails) {
  const Cluster cluster(Layout::two_hosts);
  const Outcome outcome = cluster.run(Command{"env", "SLUICE_RAILS=dpdk:wire"} + on_sluice(job(cluster, 2)));
  ASSERT_TRUE(outcome.ok()) << outcome;
  expect_carried_by_sluice(cluster, outcome, 2);
}

TEST_P(Implementations, RunWithThreads) { expect_to_pass(Layout::one_host, 2, {"threads"}); }

TEST_P(Implementations, FailWithoutTheProvider) {
  const Cluster cluster(Layout::one_host);
  const Outcome outcome =
      cluster.run(on_sluice(Command{"env", "FI_PROVIDER_PATH=" + cluster.folder().path()} + job(cluster, 2)));
  EXPECT_GT(outcome.exit_code, 0) << outcome;
  // What mpirun prints of the ranks' complaints depends on which ends first, so only this is certain.
  EXPECT_THAT(outcome.out, Not(HasSubstr("ranks passed"))) << outcome;
}

// Open MPI 4 runs its windows on messages.
class NativeWindows : public Implementations {};
INSTANTIATE_TEST_SUITE_P(Mpi, NativeWindows, testing::Values("openmpi5", "mpich5"),
                         [](const auto& name) { return name.param; });

TEST_P(NativeWindows, UseSluicesOneSidedOperations) {
  for (const Layout layout : {Layout::two_hosts, Layout::two_daemons}) {
    const Cluster cluster(layout);
    const Outcome outcome = cluster.run(on_sluice(job(cluster, 2) + Command{"one-sided"}));
    ASSERT_TRUE(outcome.ok()) << outcome;
    // Each rank does 20 gets from the other host.
    EXPECT_THAT(engine_accesses(outcome), testing::Contains(testing::Ge(20)).Times(2)) << outcome;
  }
}

class Crowds : public Implementations {};
INSTANTIATE_TEST_SUITE_P(Mpi, Crowds, testing::Values("openmpi4"),
                         [](const auto& name) { return name.param; });

TEST_P(Crowds, SixtyFourRanksStartAnAllToAllAtOnce) { expect_to_pass(Layout::one_host, 64); }

TEST_P(Crowds, SixteenRanksShareOneDaemon) { expect_to_pass(Layout::one_daemon, 16); }

}  // namespace
}  // namespace sluice::test
