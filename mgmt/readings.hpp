// The daemon's counters by name: the one list behind both the metrics and the status. Any thread.
#pragma once

#include <string>
#include <vector>

#include "core/counter.hpp"
#include "hw/driver.hpp"

namespace sluice::node {
class Poller;
}

namespace sluice::mgmt {

struct Reading {
  enum class Kind { total, level };

  const char* name;
  Kind kind;
  const Counter* counter;
  const char* help;
};

struct RailReadings {
  std::string name;  // DRIVER:DEVICE
  const hw::RailInfo* info;
  std::vector<Reading> readings;  // the same names for every rail, in the same order
};

// The management thread writes these.
struct ClientCounters {
  Counter clients;
  Counter attaches;
  Counter evictions;
  Counter shared_bytes;
};

struct Readings {
  Readings(const node::Poller& poller, std::span<hw::Driver* const> drivers, const ClientCounters& clients);

  std::vector<Reading> daemon;
  std::vector<RailReadings> rails;
};

}  // namespace sluice::mgmt
