// Hears lookups at the well-known port, for an engine whose own port is another.
#pragma once

#include <memory>

#include "dataplane/handshaker.hpp"

namespace sluice::node {

class LookupPort {
 public:
  // No real rail has this index, and the handshaker answers nothing but lookups from it.
  static constexpr dataplane::RailIndex rail = 255;

  explicit LookupPort(Ipv4 ip);  // throws Error

  // Returns the number of frames.
  std::size_t receive(dataplane::Handshaker& handshaker, Instant now);
  void send(const dataplane::ControlFrame& frame);
  [[nodiscard]] int descriptor() const { return driver_->wait_descriptor(); }

 private:
  std::unique_ptr<hw::Driver> driver_;
};

}  // namespace sluice::node
