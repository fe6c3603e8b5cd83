// What an endpoint has done so far.
#pragma once

#include <cstddef>
#include <cstdint>

namespace sluice {

struct Traffic {
  std::uint64_t messages_sent = 0;
  std::uint64_t bytes_sent = 0;
  std::uint64_t messages_received = 0;  // that arrived, matched or not
  std::uint64_t bytes_received = 0;
  std::uint64_t accesses = 0;  // puts, gets and atomics begun here
};

struct Statistics {
  // By route.
  Traffic self;
  Traffic same_host;
  Traffic engine;

  bool attached = false;  // the engine is a daemon's, which keeps the frame counts itself
  std::uint64_t frames_sent = 0;
  std::uint64_t frames_received = 0;
  std::uint64_t frames_retransmitted = 0;

  std::size_t peers = 0;
  std::size_t unexpected_messages = 0;
  std::size_t unexpected_bytes = 0;
};

}  // namespace sluice
