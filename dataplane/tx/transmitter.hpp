// The way out: shares a rail's burst among the paths that have something to send.
#pragma once

#include <cstddef>

#include "dataplane/tx/recovery.hpp"
#include "dataplane/wire/state.hpp"

namespace sluice::dataplane {

class Transmitter {
 public:
  Transmitter(State& state, Recovery& recovery) : state_(state), recovery_(recovery) {}

  // One burst. Returns the number of frames.
  std::size_t transmit(Rail& rail, Instant now) { return rail.idle() ? 0 : fill_burst(rail, now); }

  // Dropped if the rail is backed up; the handshaker repeats itself.
  void transmit(const ControlFrame& frame);
  void transmit(std::uint32_t path, const chunk::Pair& signal, Instant now);

 private:
  // Each returns the number of frames. A loan is for the first path of the backlog, if it has a run to send.
  std::size_t fill_burst(Rail& rail, Instant now);
  std::size_t fill_loan(Rail& rail, Instant now);
  std::size_t serve_prompt(Rail& rail, Instant now);
  std::size_t serve_backlog(Rail& rail, Instant now);
  std::size_t serve(std::uint32_t index, std::span<Fragment> room, Instant now);
  std::size_t fill_plain(std::uint32_t index, std::span<Fragment> room, Instant now);
  std::size_t fill_sealed(FrameCipher& cipher, std::uint32_t index, std::span<Fragment> room, Instant now);

  std::span<Fragment> reserve(Rail& rail, Instant now);

  State& state_;
  Recovery& recovery_;
};

}  // namespace sluice::dataplane
