#include "mgmt/exporter.hpp"

#include <prometheus/collectable.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>

#include <thread>

#include "core/error.hpp"

namespace sluice::mgmt {
namespace {

using Labels = std::vector<prometheus::ClientMetric::Label>;

prometheus::MetricFamily family_of(const Reading& reading) {
  const bool total = reading.kind == Reading::Kind::total;
  return {.name = fmt::format("sluice_{}{}", reading.name, total ? "_total" : ""),
          .help = reading.help,
          .type = total ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge};
}

prometheus::ClientMetric sample(const Reading& reading, Labels labels) {
  prometheus::ClientMetric metric{.label = std::move(labels)};
  metric.counter.value = metric.gauge.value = static_cast<double>(reading.value());
  return metric;
}

class Collector final : public prometheus::Collectable {
 public:
  explicit Collector(const Readings& readings) : readings_(readings) {}

  [[nodiscard]] std::vector<prometheus::MetricFamily> Collect() const override {
    std::vector<prometheus::MetricFamily> families;
    for (const Reading& reading : readings_.daemon) {
      families.emplace_back(family_of(reading)).metric.push_back(sample(reading, {}));
    }
    const std::vector<Reading>& columns = readings_.rails.front().readings;
    for (std::size_t column = 0; column < columns.size(); ++column) {
      prometheus::MetricFamily& family = families.emplace_back(family_of(columns[column]));
      for (const RailReadings& rail : readings_.rails) {
        // Two rails can share a device, but not an address.
        family.metric.push_back(
            sample(rail.readings[column], {{"rail", rail.name}, {"address", to_string(rail.info->address)}}));
      }
    }
    return families;
  }

 private:
  const Readings& readings_;
};

}  // namespace

Exporter::Exporter(NetAddress address, const Readings& readings)
    : collector_(std::make_shared<Collector>(readings)) {
  try {
    exposer_ = std::make_unique<prometheus::Exposer>(to_string(address));
  } catch (const std::runtime_error&) {
    fail(Errc::invalid_argument,
         "cannot serve metrics on {}: the port is taken or the address is not this host's; choose another "
         "with --metrics ADDRESS:PORT, or give --metrics off",
         to_string(address));
  }
}

// The library takes two seconds to stop its threads, and an exit need not wait for that.
Exporter::~Exporter() {
  exposer_->RemoveCollectable(collector_);  // waits for a scrape that is reading the counters
  std::thread([exposer = std::move(exposer_)] {}).detach();
}

void Exporter::begin() { exposer_->RegisterCollectable(collector_); }

}  // namespace sluice::mgmt
