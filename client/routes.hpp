// An endpoint's routes, and when each is polled. Used under the endpoint's lock.
#pragma once

#include <array>
#include <memory>

#include "client/settings.hpp"
#include "gpu/gpu.hpp"
#include "matching/exchange.hpp"

namespace sluice::client {

class Routes {
 public:
  Routes(const Settings& settings, matching::Exchange& exchange);  // throws Error

  [[nodiscard]] HomeRoute& home() const { return *home_; }
  // The home route has been asked something, and must be polled though it may have no channel.
  void stir_home() { ways_[raw(matching::WayKind::engine)].stirred = true; }

  // A route without channels is left to `tend`, so that one host's traffic costs no system calls.
  std::size_t poll() {
    std::size_t work = 0;
#pragma GCC unroll 3
    for (matching::Way& way : ways_) {
      if (way.channels != 0 || way.stirred) work += way.route->poll();
    }
    return work + staging_.poll();
  }

  std::size_t tend();
  Instant prepare_sleep(std::vector<int>& descriptors);

  [[nodiscard]] bool drained() const;
  [[nodiscard]] Errc drain_error() const;

 private:
  std::array<matching::Way, matching::way_count>& ways_;
  std::unique_ptr<HomeRoute> home_;
  std::unique_ptr<Route> self_;
  std::unique_ptr<Route> same_host_;
  gpu::Staging staging_;  // goes before the routes do
};

}  // namespace sluice::client
