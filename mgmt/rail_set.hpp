// A daemon's rails while they are being opened: all at once, or on either side of a takeover's pause.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/fd.hpp"
#include "hw/driver.hpp"
#include "mgmt/estate.hpp"
#include "mgmt/settings.hpp"

namespace sluice::mgmt {

// Of all the rails.
std::vector<int> bound_sockets(std::span<const hw::Queues> rails);

// Every call throws Error.
class RailSet {
 public:
  // Opens those of the settings, or else the best that there is.
  explicit RailSet(const Settings& settings);
  // Opens those that are inherited, and gets ready to open the others. The settings must agree with the
  // terms.
  RailSet(const Settings& settings, const Terms& terms, std::span<const int> sockets);

  [[nodiscard]] const std::vector<std::string>& specs() const { return specs_; }
  [[nodiscard]] int numa_node() const { return numa_node_; }
  // By rail: whether a successor can hold it while this process still does.
  [[nodiscard]] std::vector<bool> inheritable() const;

  // Opens what is not yet open, and gives up the rails.
  std::vector<hw::Queues> finish();

 private:
  const Settings& settings_;
  std::vector<std::string> specs_;
  std::vector<hw::Queues> rails_;
  int numa_node_ = -1;
};

}  // namespace sluice::mgmt
