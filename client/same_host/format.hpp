// What two processes on one host say on their socket, and how their shared segment is laid out.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "client/same_host/latch.hpp"
#include "client/same_host/tray.hpp"
#include "core/channel.hpp"
#include "ipc/ring.hpp"
#include "ipc/unix_socket.hpp"

namespace sluice::client::same_host {

// The name holds the user and this format's version, so that endpoints which differ in either never
// meet here, and talk through the engine.
ipc::SocketName socket_name(EndpointId endpoint);

// Socket messages are told apart by their sizes. A doorbell has one byte.

// What each side says of itself, along with its board's descriptor. It is the acceptor's whole answer.
struct Greeting {
  std::uint64_t cookie_address = 0;
  std::uint64_t cookie = 0;
  std::int32_t pid = 0;      // in its own PID namespace
  std::uint32_t bucket = 0;  // of its board, for this channel
};

// The opener's first message. It carries the board's descriptor and then the segment's.
struct Hello {
  Greeting greeting;
  EndpointId opener{};
  std::uint64_t ring_capacity = 0;
  std::uint64_t proof = 0;
};

// Of everything before `proof`, under the acceptor's secret.
std::uint64_t proof_of(const Hello& hello, const Secret& secret);

// The last message. A hang-up without one is a death.
struct Goodbye {
  Errc cause = Errc::ok;
  std::uint8_t unused = 0;
};

enum class EntryKind : std::uint8_t { records, bulk };

// Starts a bulk entry, whose bytes then start on a cache line.
struct BulkHeader {
  SinkId sink{};
  std::uint64_t offset = 0;
};
inline constexpr std::size_t bulk_header_size = ipc::cache_line - ipc::ring_format::header_size;

inline constexpr std::size_t min_ring_capacity = 32 << 10;
inline constexpr std::size_t max_ring_capacity = 256 << 10;

// Rings shrink as an endpoint's channels multiply, which bounds the memory of an all-to-all.
constexpr std::size_t ring_capacity_for(std::size_t channels) {
  if (channels <= 8) return max_ring_capacity;
  return channels <= 64 ? 2 * min_ring_capacity : min_ring_capacity;
}

inline constexpr std::size_t copy_slots = 32;
inline constexpr std::size_t copy_slot_size = 2 * ipc::cache_line;

// A segment has two halves, the opener's first. Each is the ring that its side writes, the slots of
// the sinks that its side opens, and its side's tray and latch.
struct Layout {
  ipc::RingShape ring;

  explicit constexpr Layout(std::size_t capacity) : ring{capacity, max_record_size} {}

  [[nodiscard]] constexpr bool valid() const { return ring.valid() && ring.capacity <= max_ring_capacity; }
  [[nodiscard]] constexpr std::size_t tray() const { return ring.footprint() + copy_slots * copy_slot_size; }
  [[nodiscard]] constexpr std::size_t latch() const { return tray() + Tray::footprint; }
  [[nodiscard]] constexpr std::size_t half() const { return latch() + Latch::footprint; }
  [[nodiscard]] constexpr std::size_t size() const { return 2 * half(); }
};
static_assert(Layout(min_ring_capacity).valid());

}  // namespace sluice::client::same_host
