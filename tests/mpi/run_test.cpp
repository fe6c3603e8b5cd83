// What `sluice run` hands to its command. mpi_test.cpp shows that the MPIs obey it.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "tests/support/files.hpp"
#include "tests/support/process.hpp"

namespace sluice::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;
using Variables = std::map<std::string, std::string>;

std::string seen(const std::string& name, const Variables& variables = {}) {
  const std::string line = run({built("bin/sluice"), "run", "--", "printenv", name}, {variables}).out;
  return line.substr(0, line.find('\n'));
}

TEST(Run, PassesArgumentsAndExitStatusUntouched) {
  const Outcome outcome = run({built("bin/sluice"), "run", "--", "sh", "-c", "printf '<%s>' \"$@\"; exit 7",
                               "sh", "[a,b]", "", "--", "--help", "++", "$x y"});
  EXPECT_EQ(outcome.out, "<[a,b]><><--><--help><++><$x y>");
  EXPECT_EQ(outcome.exit_code, 7);
}

TEST(Run, ReplacesAnotherTransportButKeepsTheUsersTuning) {
  EXPECT_TRUE(std::filesystem::equivalent(seen("FI_PROVIDER_PATH"), built("lib")));
  EXPECT_EQ(seen("FI_PROVIDER", {{"FI_PROVIDER", "tcp"}}), "sluice");
  EXPECT_EQ(seen("OMPI_MCA_pml", {{"OMPI_MCA_pml", "ucx"}}), "cm");
  EXPECT_EQ(seen("MPIR_CVAR_NOLOCAL"), "1");
  EXPECT_EQ(seen("MPIR_CVAR_NOLOCAL", {{"MPIR_CVAR_NOLOCAL", "0"}}), "0");
}

TEST(Run, ExtendsTheUsersListsOfVariables) {
  EXPECT_THAT(seen("OMPI_MCA_mca_base_env_list",
                   {{"OMPI_MCA_mca_base_env_list", "A=1;2"}, {"OMPI_MCA_mca_base_env_list_delimiter", "+"}}),
              AllOf(StartsWith("A=1;2+"), HasSubstr("+FI_PROVIDER_PATH"), HasSubstr("+SLUICE_RAILS")));
  EXPECT_EQ(seen("OMPI_MCA_mca_base_env_list_internal", {{"OMPI_MCA_mca_base_env_list", "A"}}), "");
  EXPECT_EQ(seen("SLURM_EXPORT_ENV", {{"SLURM_EXPORT_ENV", "ALL"}}), "ALL");
  EXPECT_THAT(seen("SLURM_EXPORT_ENV", {{"SLURM_EXPORT_ENV", "PATH"}}), StartsWith("PATH,"));
  EXPECT_THAT(seen("SLURM_EXPORT_ENV", {{"SLURM_EXPORT_ENV", "none"}}),
              AllOf(Not(HasSubstr("none")), HasSubstr("OMPI_MCA_pml"), HasSubstr("FI_PROVIDER_PATH")));
}

TEST(Run, ExplainsAMistakeInOneLine) {
  const TempDir alone;
  std::filesystem::create_directory(alone / "bin");
  std::filesystem::copy(built("bin/sluice"), alone / "bin");
  const std::string sluice = built("bin/sluice");
  for (const auto& [command, complaint] : std::map<Command, std::string>{
           {{sluice, "run"}, "after two dashes"},
           {{sluice, "run", "--"}, "after two dashes"},
           {{sluice, "run", "mpirun", "-n", "2", "--", "true"}, "after two dashes"},
           {{sluice, "run", "--", "no-such-launcher"}, "cannot run no-such-launcher: No such file"},
           {{alone / "bin/sluice", "run", "--", "true"}, "there is no libsluice-fi.so in " + alone.path()},
       }) {
    const Outcome outcome = run(command, {.environment{{"LD_LIBRARY_PATH", built("lib")}}});
    EXPECT_GT(outcome.exit_code, 0);
    EXPECT_THAT(outcome.err, HasSubstr(complaint));
    EXPECT_EQ(outcome.err.find('\n'), outcome.err.size() - 1) << outcome;
  }
}

}  // namespace
}  // namespace sluice::test
