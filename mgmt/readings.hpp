// The daemon's counters by name: the one list behind both the metrics and the status. Any thread.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "core/histogram.hpp"
#include "hw/driver.hpp"
#include "hw/topology.hpp"

namespace sluice::mgmt {

class Accounts;
class Crew;

struct Reading {
  enum class Kind {
    total,
    level,
    drops,  // a total of frames, and the name is their cause
    durations,
  };

  const char* name;
  Kind kind;
  double value;
  const char* help = "";
  const DurationHistogram* histogram = nullptr;
};
using ReadingList = std::vector<Reading>;

struct RailReadings {
  std::string name;  // DRIVER:DEVICE
  const hw::RailInfo* info;
};

struct UserReadings {
  uid_t uid;
  ReadingList readings;
};

// Each list has the same names in the same order, whatever it is asked about.
class Readings {
 public:
  Readings(const Crew& crew, const Accounts& accounts);

  [[nodiscard]] ReadingList of_daemon() const;
  [[nodiscard]] ReadingList of_core(std::size_t core) const;
  [[nodiscard]] ReadingList of_rail(std::size_t rail) const;
  [[nodiscard]] ReadingList of_traffic(std::size_t rail, std::size_t core) const;
  [[nodiscard]] std::vector<UserReadings> of_users() const;

  std::vector<RailReadings> rails;
  std::vector<hw::Core> cores;

 private:
  const Crew& crew_;
  const Accounts& accounts_;
};

// Adds the values of `part` to those of `sum`, which may be empty.
void add_to(ReadingList& sum, const ReadingList& part);

}  // namespace sluice::mgmt
