// Looking at, and restricting, the process that a same-host test runs in.
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "core/bytes.hpp"
#include "core/error.hpp"
#include "tests/support/pattern.hpp"

namespace sluice::test {

struct ChannelMapping {
  MutableBytes bytes;
  bool resident = false;  // in part at least
};

inline std::vector<ChannelMapping> channel_mappings() {
  std::vector<ChannelMapping> mappings;
  std::ifstream maps("/proc/self/smaps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("sluice-channel") == std::string::npos) continue;
    const std::size_t start = std::stoul(line, nullptr, 16);
    const std::size_t end = std::stoul(line.substr(line.find('-') + 1), nullptr, 16);
    while (std::getline(maps, line) && !line.starts_with("Rss:")) {
    }
    mappings.push_back({{reinterpret_cast<std::byte*>(start), end - start}, std::stoul(line.substr(4)) != 0});
  }
  return mappings;
}

// For this thread and those that it starts, as a container's seccomp profile does. `action` is a
// SECCOMP_RET value.
inline void forbid_cross_memory_attach(std::uint32_t action) {
  std::array<sock_filter, 5> steps{{{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
                                    {BPF_JMP | BPF_JEQ | BPF_K, 2, 0, SYS_process_vm_readv},
                                    {BPF_JMP | BPF_JEQ | BPF_K, 1, 0, SYS_process_vm_writev},
                                    {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW},
                                    {BPF_RET | BPF_K, 0, 0, action}}};
  const sock_fprog program{steps.size(), steps.data()};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
    fail_system("install a seccomp filter");
  }
}

template <class Body>
void while_cross_memory_attach_fails(int error, Body body) {
  std::thread([&] {
    forbid_cross_memory_attach(SECCOMP_RET_ERRNO | error);
    body();
  }).join();
}

}  // namespace sluice::test
