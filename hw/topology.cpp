#include "hw/topology.hpp"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <hwloc.h>
#include <sched.h>

#include <algorithm>
#include <memory>
#include <tuple>

#include "core/error.hpp"

namespace sluice::hw {
namespace {

using CoreSet = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

CoreSet make_core_set() { return {hwloc_bitmap_alloc(), hwloc_bitmap_free}; }

bool contains(std::span<const Core> cores, Core core) {
  return std::find(cores.begin(), cores.end(), core) != cores.end();
}

std::vector<Core> cores_in(hwloc_const_bitmap_t set) {
  std::vector<Core> cores;
  for (int core = hwloc_bitmap_first(set); core >= 0; core = hwloc_bitmap_next(set, core))
    cores.push_back(core);
  return cores;
}

class Machine {
 public:
  Machine() {
    hwloc_topology_t made = nullptr;
    if (hwloc_topology_init(&made) != 0) fail_system("start hwloc");
    topology_.reset(made);
    // That back end visits every core, and would disturb those that poll.
    hwloc_topology_set_flags(made, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    if (hwloc_topology_load(made) != 0) fail_system("read the machine's topology");
  }

  // All that the process's cpuset has, with those that isolcpus or taskset keeps out of its affinity.
  [[nodiscard]] std::vector<Core> permitted_cores() const {
    return cores_in(hwloc_topology_get_allowed_cpuset(topology_.get()));
  }

  [[nodiscard]] std::vector<Core> allowed_cores() const {
    const CoreSet bound = make_core_set();
    if (hwloc_get_cpubind(topology_.get(), bound.get(), HWLOC_CPUBIND_THREAD) != 0) {
      fail_system("read this thread's CPU affinity");
    }
    hwloc_bitmap_and(bound.get(), bound.get(), hwloc_topology_get_allowed_cpuset(topology_.get()));
    return cores_in(bound.get());
  }

  // How far up from the node one must go to find the core: 0 on the node, more across packages.
  [[nodiscard]] int distance(Core core, int numa_node) const {
    hwloc_obj_t part =
        numa_node < 0 ? nullptr : hwloc_get_numanode_obj_by_os_index(topology_.get(), numa_node);
    int steps = 0;
    for (; part != nullptr && hwloc_bitmap_isset(part->cpuset, core) == 0; part = part->parent) ++steps;
    return steps;
  }

  [[nodiscard]] bool siblings(Core first, Core second) const {
    hwloc_obj_t physical = hwloc_get_ancestor_obj_by_type(
        topology_.get(), HWLOC_OBJ_CORE, hwloc_get_pu_obj_by_os_index(topology_.get(), first));
    return physical != nullptr && hwloc_bitmap_isset(physical->cpuset, second) != 0;
  }

 private:
  std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)> topology_{nullptr,
                                                                               hwloc_topology_destroy};
};

// The first of those with the lowest cost.
template <class Cost>
Core cheapest(std::span<const Core> cores, Cost cost) {
  return *std::min_element(cores.begin(), cores.end(), [&](Core a, Core b) { return cost(a) < cost(b); });
}

}  // namespace

std::vector<Core> parse_core_list(std::string_view text) {
  constexpr Core highest = 8191;  // Linux's own limit
  std::vector<Core> cores;
  const std::string list(text);
  for (const absl::string_view item : absl::StrSplit(list, ',')) {
    const std::size_t dash = item.find('-');
    Core first = 0;
    Core last = 0;
    if (!absl::SimpleAtoi(item.substr(0, dash), &first) ||
        !absl::SimpleAtoi(dash == absl::string_view::npos ? item : item.substr(dash + 1), &last) ||
        first > last || last > highest) {
      fail(Errc::invalid_argument, "'{}' is not a list of cores; write it like 2 or 2,4-7", text);
    }
    for (Core core = first; core <= last; ++core) {
      if (!contains(cores, core)) cores.push_back(core);
    }
  }
  return cores;
}

Placement place_threads(std::span<const Core> wanted, int numa_node) {
  const Machine machine;
  std::vector<Core> allowed = machine.allowed_cores();
  const std::vector<Core> permitted = machine.permitted_cores();
  for (const Core core : wanted) {
    if (!contains(permitted, core)) {
      fail(Errc::invalid_argument, "this process may not run on core {}; choose from {}", core,
           fmt::join(permitted, ","));
    }
  }
  // Left to choose, poll on a high core: interrupts and housekeeping gather on the low ones.
  const std::vector<Core> high_first(allowed.rbegin(), allowed.rend());
  Placement placement;
  placement.polling = cheapest(wanted.empty() ? std::span(high_first) : wanted,
                               [&](Core core) { return machine.distance(core, numa_node); });
  placement.pollers =
      wanted.empty() ? std::vector{placement.polling} : std::vector(wanted.begin(), wanted.end());
  std::stable_sort(placement.pollers.begin(), placement.pollers.end(), [&](Core a, Core b) {
    return machine.distance(a, numa_node) < machine.distance(b, numa_node);
  });
  std::erase(allowed, placement.polling);
  if (allowed.empty()) return placement;
  placement.management = cheapest(allowed, [&](Core core) {
    return std::tuple(contains(wanted, core), machine.siblings(placement.polling, core),
                      machine.distance(core, numa_node));
  });
  return placement;
}

void pin_this_thread(Core core) {
  std::vector<cpu_set_t> only(core / CPU_SETSIZE + 1);
  const std::size_t size = only.size() * sizeof(cpu_set_t);
  CPU_SET_S(core, size, only.data());
  if (sched_setaffinity(0, size, only.data()) != 0) {
    fail(Errc::invalid_argument, "cannot run on core {}: {}; choose one that `taskset -cp $$` lists", core,
         errno_text());
  }
}

}  // namespace sluice::hw
