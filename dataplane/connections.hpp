// The engine's side of a connection's life: asking for one, taking it from the handshaker, dropping it.
#pragma once

#include <cstdint>

#include "dataplane/rx/delivery.hpp"
#include "dataplane/tx/recovery.hpp"

namespace sluice::dataplane {

class Connections {
 public:
  Connections(State& state, Delivery& delivery, Recovery& recovery)
      : state_(state), delivery_(delivery), recovery_(recovery) {}

  // Puts a channel on the connection to `peer`, asking for one at the channel's site if need be.
  void place(std::uint32_t channel, Incarnation peer);

  void apply(const decide::Established& decision, Instant now);
  void apply(const decide::Broken& decision);
  void apply(const decide::Unreachable& decision);

  // Runs the timers that are due. Returns the number of connections dropped.
  std::size_t expire(Instant now);

  // By this side's choice.
  void drop(std::uint32_t index, Errc cause);

 private:
  void remove(std::uint32_t index, Errc cause);

  State& state_;
  Delivery& delivery_;
  Recovery& recovery_;
};

}  // namespace sluice::dataplane
