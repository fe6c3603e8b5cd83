// Everything is said through the environment, for all the MPIs at once: each ignores the others'
// variables. So the command line is never parsed, and the launcher may just as well be inside a script.
#include "tools/sluice/run.hpp"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <string>
#include <vector>

#include "core/environment.hpp"
#include "core/error.hpp"

namespace sluice::tools {
namespace {

using Names = std::vector<std::string>;

struct Setting {
  const char* name;
  const char* value;
};

// These select Sluice, so they replace whatever a site's modules have set.
constexpr Setting selection[] = {
    {"FI_PROVIDER", "sluice"},       {"OMPI_MCA_pml", "cm"},
    {"OMPI_MCA_mtl", "ofi"},         {"OMPI_MCA_opal_common_ofi_provider_include", "sluice"},
    {"MPIR_CVAR_CH4_NETMOD", "ofi"},
};

// These give way to the user's own.
constexpr Setting defaults[] = {
    // Debian turns off osc/pt2pt, which is how Open MPI 4 runs windows on messages.
    {"OMPI_MCA_osc", "^ucx"},
    // Sluice yields a shared core itself, and far less often than Open MPI, which would after every poll.
    {"OMPI_MCA_mpi_yield_when_idle", "0"},
    // Registering is cheap here. Open MPI's cache would hook munmap, and abort a job that frees a window's
    // memory early.
    {"OMPI_MCA_opal_leave_pinned", "0"},
    // MPICH would keep the traffic within a host to itself.
    {"MPIR_CVAR_NOLOCAL", "1"},
};

void set(const char* name, const std::string& value) {
  if (setenv(name, value.c_str(), 1) != 0) fail_system("set an environment variable");
}

// Adds `items` to the list in the variable `name`.
void extend(const char* name, char separator, const Names& items) {
  std::string list = environment(name).value_or("");
  for (const std::string& item : items) list.append(list.empty() ? 0 : 1, separator).append(item);
  set(name, list);
}

std::string provider_folder() {
  const auto library = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib";
  for (const auto& folder : {library, library / "libfabric"}) {
    if (!exists(folder / "libsluice-fi.so")) continue;
    if (folder.native().find(':') == std::string::npos) return folder;
    fail(Errc::system_failure, "libfabric cannot search {}, which has a colon; move Sluice", folder.native());
  }
  fail(Errc::system_failure, "there is no libsluice-fi.so in {}; run scripts/build", library.native());
}

// The variables that begin with one of `prefixes`. A name that could hold a list's separator is left out.
Names variables(const Names& prefixes) {
  Names found;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('='));
    const auto begins_it = [&](const std::string& prefix) { return name.starts_with(prefix); };
    const auto plain = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
    if (std::ranges::any_of(prefixes, begins_it) && std::ranges::all_of(name, plain))
      found.emplace_back(name);
  }
  return found;
}

// MPICH's launcher passes on the whole environment. Open MPI's pass on only their own variables.
void reach_remote_ranks() {
  const Names ours = variables({"FI_", "SLUICE_"});

  // Open MPI 4 refuses its public list beside -x. The list that its --tune files fill goes with -x, but
  // not with the public one.
  if (environment("OMPI_MCA_mca_base_env_list")) {
    extend("OMPI_MCA_mca_base_env_list", environment("OMPI_MCA_mca_base_env_list_delimiter").value_or(";")[0],
           ours);
  } else {
    extend("OMPI_MCA_mca_base_env_list_internal", ';', ours);
  }

  // Open MPI 5. The first two are the default, which this replaces.
  extend("PMIX_MCA_pmdl_ompi_include_envars", ',', {"OMPI_*", "OPAL_*", "FI_*", "SLUICE_*"});

  // srun passes on everything, unless it inherits a narrower choice from `sbatch --export`.
  const std::string exported = environment("SLURM_EXPORT_ENV").value_or("ALL");
  if (strcasecmp(exported.c_str(), "ALL") == 0) return;
  if (strcasecmp(exported.c_str(), "NONE") == 0 || strcasecmp(exported.c_str(), "NIL") == 0) {
    unsetenv("SLURM_EXPORT_ENV");
  }
  extend("SLURM_EXPORT_ENV", ',', variables({"FI_", "SLUICE_", "OMPI_MCA_", "MPIR_CVAR_"}));
}

}  // namespace

void run_job(std::span<char*> command) {
  set("FI_PROVIDER_PATH", provider_folder());
  for (const auto [name, value] : selection) set(name, value);
  for (const auto [name, value] : defaults) set(name, environment(name).value_or(value));
  reach_remote_ranks();
  execvp(command[0], command.data());
  fail_system(fmt::format("run {}", command[0]));
}

}  // namespace sluice::tools
