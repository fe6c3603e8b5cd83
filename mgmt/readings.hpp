// The daemon's counters by name: the one list behind both the metrics and the status. Any thread.
#pragma once

#include <string>
#include <vector>

#include "core/counter.hpp"
#include "hw/driver.hpp"

namespace sluice::mgmt {

class Accounts;
class Crew;

struct Reading {
  enum class Kind { total, level };

  const char* name;
  Kind kind;
  std::vector<const Counter*> counters;  // one for each core that has it
  const char* help;

  [[nodiscard]] std::uint64_t value() const;
};

struct RailReadings {
  std::string name;  // DRIVER:DEVICE
  const hw::RailInfo* info;
  std::vector<Reading> readings;  // the same names for every rail, in the same order
};

struct Readings {
  Readings(const Crew& crew, const Accounts& accounts);

  std::vector<Reading> daemon;
  std::vector<RailReadings> rails;
};

}  // namespace sluice::mgmt
