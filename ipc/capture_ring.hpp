// Copies of frames, on their way from a polling thread to `sluice capture`. One writer and one reader.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "core/net_address.hpp"

namespace sluice::ipc {

// The reply to a capture request passes a segment with one of these for each queue of each rail. Its text
// has a line for each, which is the rail's name.
struct CaptureRing {
  static constexpr std::size_t slots = 4096;

  struct Frame {
    std::uint64_t unix_nanoseconds;
    NetAddress local;
    NetAddress remote;
    std::uint32_t size;
    std::uint32_t outgoing;
    std::array<std::byte, 8992> bytes;
  };

  alignas(64) std::atomic<std::uint64_t> written;
  std::atomic<std::uint64_t> dropped;  // for want of a slot: the data path never waits for the reader
  alignas(64) std::atomic<std::uint64_t> read;
  alignas(4096) std::array<Frame, slots> frames;
};

}  // namespace sluice::ipc
