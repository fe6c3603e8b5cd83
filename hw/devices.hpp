// The devices that this host has for rails. For set-up.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sluice::hw {

struct Device {
  // Whether it is opened when no rail is named. Only what takes nothing from the kernel may be. The fastest
  // is tried first, and at equal speeds the last of these.
  enum class Choice { never, last_resort, kernel, bypass, rdma };

  std::string rail;         // the spec that opens it, such as "udp:eth1"
  std::string description;  // a few words on what it is
  int numa_node = -1;
  std::uint32_t megabits_per_second = 0;  // 0 where the device does not say
  std::string obstacle;                   // what stands in the way and the remedy, in one line; or empty
  Choice choice = Choice::never;
};

// Of every driver that is installed. It loads their plugins, but opens no rail and changes nothing.
std::vector<Device> list_devices();

}  // namespace sluice::hw
