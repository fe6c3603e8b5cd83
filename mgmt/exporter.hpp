// Prometheus metrics. The library's own thread answers scrapes, and touches nothing but counters.
#pragma once

#include <memory>

#include "core/net_address.hpp"
#include "mgmt/readings.hpp"

namespace prometheus {
class Collectable;
class Exposer;
}  // namespace prometheus

namespace sluice::mgmt {

class Exporter {
 public:
  // Takes the address, or throws Error. /metrics is not found until `begin`.
  Exporter(NetAddress address, const Readings& readings);
  Exporter(const Exporter&) = delete;
  Exporter& operator=(const Exporter&) = delete;
  Exporter(Exporter&&) = delete;
  Exporter& operator=(Exporter&&) = delete;
  ~Exporter();

  void begin();

 private:
  std::shared_ptr<prometheus::Collectable> collector_;
  std::unique_ptr<prometheus::Exposer> exposer_;
};

}  // namespace sluice::mgmt
