// Checks of the kernel's settings and this process's limits.
#include <fmt/format.h>
#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <fstream>

#include "hw/socket.hpp"
#include "tools/sluice/doctor/checks.hpp"

namespace sluice::doctor {
namespace {

// T{} where there is no such file.
template <class T = std::uint64_t>
T read_value(const Setup& setup, const std::string& path) {
  T value{};
  std::ifstream(setup.root / path) >> value;
  return value;
}

struct HugePages {
  std::string folder;
  std::uint64_t total;
  std::uint64_t free;
};

HugePages huge_pages(const Setup& setup, unsigned kibibytes) {
  const std::string folder = fmt::format("sys/kernel/mm/hugepages/hugepages-{}kB", kibibytes);
  return {folder, read_value(setup, folder + "/nr_hugepages"), read_value(setup, folder + "/free_hugepages")};
}

// A PCI address, as in dpdk:0000:3b:00.0, has a colon before any argument.
bool uses_pci(const Setup& setup) {
  return std::ranges::any_of(setup.rails, [](const std::string& rail) {
    return rail.starts_with("dpdk:") && rail.find(':', 5) < rail.find_first_of(",@");
  });
}

void check_limit(int resource, rlim_t wanted, const char* what, const char* key, Findings& findings) {
  rlimit limit{};
  getrlimit(resource, &limit);
  const rlim_t unit = resource == RLIMIT_MEMLOCK ? 1024 : 1;
  const std::string value =
      limit.rlim_cur == RLIM_INFINITY ? "unlimited" : std::to_string(limit.rlim_cur / unit);
  if (limit.rlim_cur >= wanted * unit) {
    findings.push_back({Level::ok, "limits", fmt::format("{}: {}", what, value)});
    return;
  }
  findings.push_back(
      {Level::warning, "limits", fmt::format("{}: only {}", what, value),
       fmt::format("add `* - {} {}` to /etc/security/limits.conf, and raise it in slurmd's unit too", key,
                   resource == RLIMIT_MEMLOCK ? "unlimited" : std::to_string(wanted))});
}

}  // namespace

void check_hugepages(const Setup& setup, Findings& findings) {
  constexpr std::uint64_t wanted = 128;
  const HugePages small = huge_pages(setup, 2 << 10);
  const HugePages large = huge_pages(setup, 1 << 20);
  std::string text = fmt::format("{} of {} pages of 2 MiB are free", small.free, small.total);
  if (large.total != 0) text += fmt::format(", and {} of {} of 1 GiB", large.free, large.total);
  // Only DPDK takes the large ones.
  const auto is_dpdk = [](const std::string& rail) { return rail.starts_with("dpdk:"); };
  const bool all_dpdk = !setup.rails.empty() && std::ranges::all_of(setup.rails, is_dpdk);
  if (small.free >= wanted / 4 || (all_dpdk && large.free != 0))
    return findings.push_back({Level::ok, "hugepages", text});
  const bool fatal = uses_pci(setup) && small.total + large.total == 0;
  text += fatal             ? ", and a PCI port needs them"
          : large.free != 0 ? ", which only DPDK takes, so other rails use ordinary pages"
                            : ", so new rails use ordinary pages";
  // vm.nr_hugepages counts pages of the default size, which may be 1 GiB.
  findings.push_back({fatal ? Level::problem : Level::warning, "hugepages", text,
                      fmt::format("echo {0} >/{1}/nr_hugepages, and boot with hugepagesz=2M hugepages={0}",
                                  small.total - small.free + wanted, small.folder)});
}

void check_iommu(const Setup& setup, Findings& findings) {
  std::error_code unreadable;
  const char* fix = "turn on VT-d or AMD-Vi in the firmware, and boot with intel_iommu=on iommu=pt";
  if (read_value<std::string>(setup, "sys/module/vfio/parameters/enable_unsafe_noiommu_mode") == "Y") {
    findings.push_back(
        {Level::warning, "iommu", "vfio may run without one, so a NIC can write to any memory", fix});
  } else if (!is_empty(setup.root / "sys/class/iommu", unreadable) && !unreadable) {
    findings.push_back({Level::ok, "iommu", "it is on"});
  } else {
    findings.push_back({uses_pci(setup) ? Level::problem : Level::note, "iommu",
                        "it is off, and DPDK on a PCI port needs it", fix});
  }
}

void check_limits(const Setup& setup, Findings& findings) {
  check_limit(RLIMIT_MEMLOCK, 64 << 10, "KiB of locked memory, for RDMA and DPDK", "memlock", findings);
  check_limit(RLIMIT_NOFILE, 4096, "open files, for the ranks of one host", "nofile", findings);
  if (const auto scope = read_value(setup, "proc/sys/kernel/yama/ptrace_scope"); scope != 0) {
    findings.push_back(
        {Level::warning, "limits",
         fmt::format("ptrace_scope is {}, so large messages within this host take two copies", scope),
         "sysctl -w kernel.yama.ptrace_scope=0, if users may debug their own processes"});
  }
}

void check_socket_buffers(const Setup& setup, Findings& findings) {
  const auto least = std::min(read_value(setup, "proc/sys/net/core/rmem_max"),
                              read_value(setup, "proc/sys/net/core/wmem_max"));
  if (least == 0) {
    findings.push_back({Level::note, "buffers", "this namespace hides their limits", "run this on the host"});
  } else if (least >= hw::socket_buffer_bytes) {
    findings.push_back({Level::ok, "buffers", fmt::format("sockets may have {} KiB", least >> 10U)});
  } else {
    findings.push_back(
        {Level::warning, "buffers",
         fmt::format("sockets may have only {} KiB, which limits an unprivileged udp rail", least >> 10U),
         fmt::format("sysctl -w net.core.rmem_max={0} net.core.wmem_max={0}", hw::socket_buffer_bytes)});
  }
}

// This process stands for a job, so under `srun` the answer is Slurm's.
void check_cores(const Setup& setup, Findings& findings) {
  if (setup.reserved_cores.empty()) {
    return findings.push_back({Level::ok, "cores", "no core is set to spin, so none needs reserving"});
  }
  const auto list = read_value<std::string>(setup, "sys/devices/system/cpu/isolated");
  const std::vector<hw::Core> isolated = list.empty() ? std::vector<hw::Core>{} : hw::parse_core_list(list);
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<hw::Core> open = setup.reserved_cores;
  std::erase_if(open, [&](hw::Core core) {
    return std::ranges::count(isolated, core) != 0 || !CPU_ISSET(core, &allowed);
  });
  if (open.empty()) {
    return findings.push_back({Level::ok, "cores",
                               fmt::format("jobs started like this one keep off polling cores {}",
                                           fmt::join(setup.reserved_cores, ","))});
  }
  findings.push_back(
      {Level::warning, "cores",
       fmt::format("jobs started like this one may run on polling cores {}", fmt::join(open, ",")),
       fmt::format("reserve them with CpuSpecList in slurm.conf, or boot with isolcpus={}",
                   fmt::join(setup.reserved_cores, ","))});
}

}  // namespace sluice::doctor
