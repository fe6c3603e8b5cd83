// What an engine and its handshaker are told at birth.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/locator.hpp"
#include "core/time.hpp"
#include "dataplane/wire/keyring.hpp"

namespace sluice::dataplane {

// How much a channel holds that is committed and not yet acknowledged.
inline constexpr std::size_t send_queue_bytes = 512 << 10;

struct EngineConfig {
  // Both random. The engine draws no other randomness, so a simulation can repeat itself.
  Incarnation incarnation{};
  Secret seed{};

  EngineIndex index = 0;  // among the engines of its node

  Duration timeout = default_timeout;  // how long a silent peer is given; zero is for ever

  // Added to the engine's clock.
  Duration to_time_of_day =
      std::chrono::system_clock::now().time_since_epoch() - Clock::now().time_since_epoch();

  // The credit that one port's senders share, and so the most that the engine ever holds for it.
  std::uint32_t port_credit_bytes = 4 << 20;

  // Whether large pushes may go by RDMA, where a rail has it. Those bytes are never in a frame, so
  // `keys` overrules it.
  bool rdma = true;

  // With keys, every frame on a device is sealed. These are the first; Handshaker::rekey gives later ones.
  Keyring keys{};

  // Where counters begin. Tests start them just below a wrap.
  std::uint64_t first_frame_number = 0;
  std::uint32_t first_generation = 0;
};

}  // namespace sluice::dataplane
