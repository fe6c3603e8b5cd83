// Where threads should run, by hwloc. For set-up; a target of its own, which libsluice does not link.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace sluice::hw {

// The kernel's number for a hardware thread, as taskset takes it.
using Core = unsigned;

// Parses a list like "2,4-7", in the order given and without repeats. Throws Error.
std::vector<Core> parse_core_list(std::string_view text);

struct Placement {
  Core polling = 0;
  std::vector<Core> pollers;       // that one, and then the rest of those wanted, nearest first
  std::optional<Core> management;  // none where the polling core is the only one allowed
};

// Chooses among the cores that the calling thread may run on, so call it before pinning. The polling core
// is the one of `wanted`, or of them all if that is empty, nearest to `numa_node` (RailInfo's; -1 is
// anywhere). The management core is near that, and where possible is neither wanted nor a sibling on the
// same physical core. A wanted core need only be in the process's cpuset, as an isolated one is; if not, it
// throws Error.
Placement place_threads(std::span<const Core> wanted, int numa_node);

// Binds the calling thread. Throws Error.
void pin_this_thread(Core core);

}  // namespace sluice::hw
