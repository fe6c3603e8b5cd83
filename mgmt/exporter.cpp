#include "mgmt/exporter.hpp"

#include <prometheus/collectable.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>

#include <limits>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "core/error.hpp"

namespace sluice::mgmt {
namespace {

using Labels = std::vector<prometheus::ClientMetric::Label>;

using prometheus::MetricType;

// Later users share the label "other", so that the number of series has a bound.
constexpr std::size_t most_named_users = 128;

prometheus::ClientMetric::Histogram read(const DurationHistogram& source) {
  const auto seconds = [](Duration duration) { return std::chrono::duration<double>(duration).count(); };
  prometheus::ClientMetric::Histogram histogram{.sample_sum = seconds(source.sum())};
  for (std::size_t bucket = 0; bucket < DurationHistogram::buckets; ++bucket) {
    histogram.sample_count += source.count(bucket);
    histogram.bucket.push_back({histogram.sample_count, seconds(DurationHistogram::bound(bucket))});
  }
  histogram.bucket.back().upper_bound = std::numeric_limits<double>::infinity();
  return histogram;
}

class Scrape {
 public:
  void add(const ReadingList& readings, const Labels& labels, std::string_view prefix = "sluice_") {
    for (const Reading& reading : readings) {
      prometheus::ClientMetric sample{.label = labels};
      sample.counter.value = sample.gauge.value = reading.value;
      if (reading.histogram != nullptr) sample.histogram = read(*reading.histogram);
      if (reading.kind == Reading::Kind::drops) sample.label.push_back({"cause", reading.name});
      const prometheus::MetricFamily family = family_of(reading, prefix);
      families_.try_emplace(family.name, family).first->second.metric.push_back(std::move(sample));
    }
  }

  std::vector<prometheus::MetricFamily> take() {
    std::vector<prometheus::MetricFamily> families;
    families.reserve(families_.size());
    for (auto& [name, family] : families_) families.push_back(std::move(family));
    return families;
  }

 private:
  static prometheus::MetricFamily family_of(const Reading& reading, std::string_view prefix) {
    using enum Reading::Kind;
    if (reading.kind == drops)
      return {"sluice_dropped_frames_total", "Frames dropped here.", MetricType::Counter};
    const std::string name = std::string(prefix) + reading.name;
    if (reading.kind == total) return {name + "_total", reading.help, MetricType::Counter};
    return {name, reading.help, reading.kind == level ? MetricType::Gauge : MetricType::Histogram};
  }

  std::map<std::string, prometheus::MetricFamily> families_;
};

class Collector final : public prometheus::Collectable {
 public:
  explicit Collector(const Readings& readings) : readings_(readings) {}

  [[nodiscard]] std::vector<prometheus::MetricFamily> Collect() const override {
    Scrape scrape;
    scrape.add({{"build_info", Reading::Kind::level, 1, "The daemon's version."}},
               {{"version", SLUICE_VERSION}});
    scrape.add(readings_.of_daemon(), {});
    for (std::size_t core = 0; core < readings_.cores.size(); ++core) {
      const std::string cpu = std::to_string(readings_.cores[core]);
      scrape.add(readings_.of_core(core), {{"core", cpu}});
      for (std::size_t rail = 0; rail < readings_.rails.size(); ++rail) {
        // Two rails can share a device, but not an address.
        Labels labels{{"rail", readings_.rails[rail].name},
                      {"address", to_string(readings_.rails[rail].info->address)}};
        if (core == 0) scrape.add(readings_.of_rail(rail), labels);
        labels.push_back({"core", cpu});
        scrape.add(readings_.of_traffic(rail, core), labels);
      }
    }
    add_users(scrape);
    return scrape.take();
  }

 private:
  // A user keeps its label, or its totals would seem to fall.
  void add_users(Scrape& scrape) const {
    const std::scoped_lock lock(mutex_);
    ReadingList others;
    for (const UserReadings& user : readings_.of_users()) {
      if (named_users_.size() < most_named_users) named_users_.insert(user.uid);
      if (named_users_.contains(user.uid)) {
        scrape.add(user.readings, {{"uid", std::to_string(user.uid)}}, "sluice_user_");
      } else {
        add_to(others, user.readings);
      }
    }
    scrape.add(others, {{"uid", "other"}}, "sluice_user_");
  }

  const Readings& readings_;
  mutable std::mutex mutex_;  // between scrapes
  mutable std::set<uid_t> named_users_;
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
