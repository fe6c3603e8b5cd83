// Opening rails from their text form (see rail_spec.hpp).
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hw/driver.hpp"

namespace sluice::hw {

// The first free port of the range is taken. {0, 0} is any port; a rail that has its IP address to
// itself then takes default_port.
struct PortRange {
  std::uint16_t first = 0;
  std::uint16_t last = 0;
};

struct RailRequest {
  PortRange ports;
  std::uint16_t queues = 1;  // a device with fewer gives fewer, and at least one
  // The offset of a byte in each frame that names its queue. udp steers by it, though a run of frames that
  // the kernel has joined follows its first. Otherwise, addresses and ports are hashed.
  std::optional<std::uint8_t> queue_byte;
  // A predecessor's Driver::bound_sockets, of any rails, in the order of their queues. Those on this rail's
  // address are duplicated and used as they are, so it has no more queues than before. Nothing is read or
  // sent.
  std::span<const int> inherited;
  // Opens now the descriptors that would wait for their first use: for a process that will give up
  // privileges.
  bool open_ahead = false;
  // Lets udp connect a second socket to a peer that has the rail to itself. It is for one queue that is never
  // handed to a successor, and whose Driver::wait_descriptor is asked before each sleep.
  bool line = false;
};

// These throw Error, with the cause and the fix.

// Finds what is wrong with the text itself. It looks at no device.
void check_rail(const std::string& spec);

// Does the slow part of opening that touches no device: loading the driver, and starting its library.
void prepare_rail(const std::string& spec);

Queues open_queues(const std::string& spec, const RailRequest& request);

// The best of list_devices() that takes nothing from the kernel and does open. Logs its choice.
Queues open_best_rail(const RailRequest& request);

using Rails = std::vector<std::unique_ptr<Driver>>;

// One queue of each. With no specs, udp on the default interface, which loads no plugin.
Rails open_rails(std::span<const std::string> specs, PortRange ports);

}  // namespace sluice::hw
