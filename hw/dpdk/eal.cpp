#include "hw/dpdk/eal.hpp"

#include <absl/strings/ascii.h>
#include <bpf/libbpf.h>
#include <dlfcn.h>
#include <link.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_log.h>
#include <unistd.h>
#include <xdp/libxdp.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <future>
#include <vector>

#include "core/error.hpp"
#include "core/log.hpp"
#include "core/threads.hpp"
#include "hw/dpdk/pci.hpp"
#include "hw/pages.hpp"

namespace sluice::hw::dpdk {
namespace {

// Not a std::string, because DPDK may log after a thread's destructors have run.
std::array<char, 200>& first_error() {
  thread_local std::array<char, 200> text{};
  return text;
}

ssize_t relay_log(void* /*cookie*/, const char* text, std::size_t size) {
  const absl::string_view stripped = absl::StripAsciiWhitespace({text, size});
  const std::string_view line(stripped.data(), stripped.size());
  log::debug("dpdk: {}", line);
  auto& kept = first_error();
  if (kept[0] == '\0' && rte_log_cur_msg_loglevel() <= static_cast<int>(RTE_LOG_ERR)) {
    kept.at(line.substr(0, line.find('\n')).copy(kept.data(), kept.size() - 1)) = '\0';
  }
  return static_cast<ssize_t>(size);
}

std::vector<std::string> eal_arguments() {
  std::vector<std::string> arguments{"sluice",
                                     fmt::format("--lcores=0@{}", sched_getcpu()),  // no worker threads
                                     "--allow=ffff:ff:1f.7",  // no device is taken until a rail names it
                                     "--no-telemetry", "--file-prefix=sluice"};
  if (has_hugepages_for(enough_for_a_rail)) {
    arguments.emplace_back("--in-memory");
    // The EAL settles this for good, and sees no device yet that could ask for it.
    if (std::ranges::any_of(PciFunction::ethernet_controllers(), &PciFunction::needs_physical_addresses) &&
        knows_physical_addresses()) {
      arguments.emplace_back("--iova-mode=pa");
    }
  } else {
    arguments.insert(arguments.end(), {"--no-shconf", "--no-huge", "-m", "256"});  // touched only as used
  }
  return arguments;
}

// The EAL loads all its drivers and fails if one does not load. Some link to a provider of libibverbs, which
// works only with the libibverbs that it was built with. A program may have brought its own, as conda's MPIs
// do, so the providers that lie beside that one are loaded first, and those drivers then use them.
void load_matching_verbs_providers() {
  void* const verbs = dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD);
  const link_map* loaded = nullptr;
  if (verbs == nullptr || dlinfo(verbs, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0) return;
  const std::filesystem::path folder = std::filesystem::path(loaded->l_name).parent_path();
  for (const char* const provider : {"libmlx4.so.1", "libmlx5.so.1", "libmana.so.1"}) {
    dlopen((folder / provider).c_str(), RTLD_LAZY | RTLD_LOCAL);
  }
}

// Runs on a thread of its own, because the EAL pins its caller, and hands its signal mask to the threads
// that it starts. Returns what went wrong, if anything.
std::string start_eal() {
  const SignalsBlocked blocked{SIGBUS};  // which is how the EAL learns that a hugepage was refused
  rte_openlog_stream(fopencookie(nullptr, "w", {.write = relay_log}));

  load_matching_verbs_providers();
  std::vector<std::string> arguments = eal_arguments();
  std::vector<char*> pointers(arguments.size() + 1);
  std::transform(arguments.begin(), arguments.end(), pointers.begin(),
                 [](auto& each) { return each.data(); });
  if (rte_eal_init(static_cast<int>(arguments.size()), pointers.data()) < 0)
    return Control::complaint(rte_errno);

  if (!log::enabled(log::Level::debug)) {  // these write to standard error even when all goes well
    libxdp_set_print(nullptr);
    libbpf_set_print(nullptr);
  }
  // It makes these folders though it keeps nothing in them. One that is in use is not empty, and stays.
  const std::filesystem::path runtime = rte_eal_get_runtime_dir();
  rmdir(runtime.c_str());
  rmdir(runtime.parent_path().c_str());
  return {};
}

std::mutex& control_mutex() {
  static std::mutex mutex;
  return mutex;
}

}  // namespace

Control::Control() : lock_(control_mutex()) {
  static const pid_t starter = getpid();
  static const auto* const failure = new std::string(std::async(std::launch::async, start_eal).get());
  if (!failure->empty()) {
    fail(Errc::system_failure, "DPDK did not start: {}; SLUICE_LOG=debug shows more", *failure);
  }
  if (getpid() != starter) {
    fail(Errc::system_failure,
         "DPDK does not survive a fork; open dpdk rails after forking, or use a udp rail");
  }
  first_error()[0] = '\0';
}

std::string Control::complaint(int error) {
  std::string text = first_error().data();
  first_error()[0] = '\0';
  if (text.ends_with('.')) text.pop_back();
  return text.empty() ? rte_strerror(std::abs(error)) : text;
}

}  // namespace sluice::hw::dpdk
