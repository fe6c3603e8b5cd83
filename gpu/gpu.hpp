// What an endpoint needs for buffers in GPU memory. Until it meets one, libcuda is not loaded.
#pragma once

#include <memory>
#include <vector>

#include "core/stager.hpp"
#include "core/time.hpp"

namespace sluice::gpu {

// As sluice::check_memory. Any thread.
void check(ConstBuffer buffer);

// Lets sluice::copy reach devices. Making a Staging does that too. Any thread.
void enable_copies();

// How far a route leads. CUDA IPC is tried within a host.
enum class Reach : std::uint8_t { host, network };

// An endpoint's stagers. Used under its lock.
class Staging {
 public:
  Staging();
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  // The route must outlive this.
  Stager& add(Carrier& route, Stager::Listener& listener, Reach reach);

  // Call this after polling the routes. Returns the work done.
  std::size_t poll() { return busy_ ? poll_all() : 0; }
  // The GPU has no descriptor to sleep on.
  [[nodiscard]] Instant next_poll() const;

 private:
  class RouteStager;

  std::size_t poll_all();

  bool busy_ = false;  // programs without device buffers pay for this one test
  std::vector<std::unique_ptr<RouteStager>> stagers_;
};

}  // namespace sluice::gpu
