// What a daemon and its clients say to each other: requests on the socket, then commands and events on a
// pair of rings. The daemon trusts none of it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/channel.hpp"
#include "core/time.hpp"
#include "ipc/ring.hpp"
#include "sluice/one_sided.hpp"

namespace sluice::ipc {

inline constexpr const char* default_daemon_socket = "/run/sluice/sluiced.sock";

// Both sides must have the same. Raise it with any change to this file.
inline constexpr std::uint32_t daemon_protocol_version = 1;

// What one client may hold. The library keeps within these, and the daemon detaches a client that does not.
namespace client_limit {
inline constexpr std::size_t channels = 65536;           // that it opened; and as many that peers opened
inline constexpr std::size_t queued_bytes = 256 << 20;   // sent and not yet reported freed
inline constexpr std::size_t channel_bytes = 448 << 10;  // of those, on one channel
inline constexpr std::size_t transfers = 65536;
inline constexpr std::size_t exposures = 65536;
inline constexpr std::size_t held_events = 1 << 19;  // that its ring has no room for
// Past these, the daemon only refuses.
inline constexpr std::size_t regions = 4096;
inline constexpr std::size_t region_bytes = std::size_t{1} << 40U;
}  // namespace client_limit

// A channel that the client opens has the client's own id as its name. One that a peer opens is named by
// the daemon, with a low half that no table's id has.
enum class ChannelName : std::uint64_t {};
constexpr ChannelName accepted_name(std::uint32_t serial) {
  return ChannelName{std::uint64_t{serial} << 32U | ~std::uint32_t{0}};
}
constexpr bool was_accepted(ChannelName name) {
  return static_cast<std::uint32_t>(name) == ~std::uint32_t{0};
}

// The client's name for a sink or a push. Peers push to a sink by this name.
enum class TransferName : std::uint64_t {};

// Shared memory that transfers may use. Zero is the client's staging area.
enum class RegionId : std::uint64_t {};

// The socket. Each request has one reply.

struct Request {
  enum class Kind : std::uint32_t {
    status,    // the reply's text is JSON, from offset `size`; a full one means that there is more
    attach,    // passes the client's segment; the reply passes a doorbell, and names the first rail's driver
    share,     // passes a segment of `size` bytes
    capture,   // for root; the reply passes the rings of ipc/capture_ring.hpp
    takeover,  // from a new daemon, whose state has version `size`; mgmt/succession.hpp has the rest
  };

  std::uint32_t version = daemon_protocol_version;
  Kind kind = Kind::status;
  std::uint64_t size = 0;
};

// Text follows it, which after an error is the explanation. The first field is the same in every version.
struct Reply {
  Errc error = Errc::ok;
  std::uint8_t encrypts = 0;  // 1 if the daemon has a key
  std::array<std::byte, 6> unused{};
  RegionId region{};
  Locator locator;
};
inline constexpr std::size_t max_reply_text = 64 << 10;

// The client's segment. Pages cost nothing until they are touched.
namespace client_segment {
inline constexpr RingShape ring{.capacity = 256 << 10, .max_entry = sizeof(ChannelName) + max_record_size};
inline constexpr std::size_t piece_size = 128 << 10;
inline constexpr std::size_t pieces = 128;  // for sinks, and as many for pushes

// Offsets.
inline constexpr std::size_t open_batch = 0;                 // an OpenBatch, which the client writes
inline constexpr std::size_t fence_passed = 2 * cache_line;  // the daemon writes the last Fence's number
inline constexpr std::size_t commands = 4 * cache_line;
inline constexpr std::size_t events = commands + ring.footprint();
inline constexpr std::size_t staging = 1 << 20;
inline constexpr std::size_t size = staging + 2 * pieces * piece_size;
static_assert(ring.valid() && events + ring.footprint() <= staging);
}  // namespace client_segment

// Describes, in one word, the Records command that is still growing in the ring, so that the daemon can
// send its records for a client that turns to other work, or is killed. `serial` counts the commands before
// it, and so tells whether it was published after all.
struct OpenBatch {
  std::uint64_t size : 16;  // zero when there is none
  std::uint64_t offset : 24;
  std::uint64_t serial : 24;

  static constexpr std::uint32_t field_mask = (1U << 24U) - 1;
};
static_assert(sizeof(OpenBatch) == sizeof(std::uint64_t));

struct Text {
  std::uint8_t size = 0;
  std::array<char, max_name_size> bytes{};
};

// From client to daemon.
namespace command {

enum class Kind : std::uint8_t {
  records,  // a ChannelName, then the bytes of consecutive records
  open,
  close,
  transfer,
  stop,
  unshare,
  publish,
  unpublish,
  lookup,
  fence,
  leave,
  expose,
  withdraw,
};

struct Open {
  static constexpr Kind kind = Kind::open;
  ChannelName channel;
  Locator peer;
};

// The client's last word about every channel, even one that has ended. The answer is Released.
struct Close {
  static constexpr Kind kind = Kind::close;
  ChannelName channel;
  Errc cause;
};

// Opens a sink or starts a push. The answer is exactly one Done.
struct Transfer {
  static constexpr Kind kind = Kind::transfer;
  enum class Direction : std::uint64_t { sink, push };

  TransferName name;
  Direction direction;
  ChannelName channel;
  RegionId region;
  std::uint64_t offset;  // within the region
  std::uint64_t size;
  SinkId peer_sink;  // for a push: where it goes
  std::uint64_t peer_offset;
};

struct Stop {
  static constexpr Kind kind = Kind::stop;
  TransferName name;
};

struct Unshare {
  static constexpr Kind kind = Kind::unshare;
  RegionId region;
};

struct Publish {
  static constexpr Kind kind = Kind::publish;
  Cookie question;
  Text name;
  Text token;
};

struct Unpublish {
  static constexpr Kind kind = Kind::unpublish;
  Text name;
};

struct Lookup {
  static constexpr Kind kind = Kind::lookup;
  Cookie question;
  NetAddress node;
  Duration patience;
  Text name;
  Text token;
};

// Answered outside the event ring, so that the client can wait for it from inside its listener.
struct Fence {
  static constexpr Kind kind = Kind::fence;
  std::uint64_t number;
};

// An orderly end. The daemon answers by hanging up.
struct Leave {
  static constexpr Kind kind = Kind::leave;
};

// Has the daemon serve one-sided requests for a key, in part of what the client has shared.
struct Expose {
  static constexpr Kind kind = Kind::expose;
  Key key;
  RegionId region;
  std::uint64_t offset;
  std::uint64_t size;
  std::uint64_t base;
  Rights rights;
};

struct Withdraw {
  static constexpr Kind kind = Kind::withdraw;
  Key key;
};

}  // namespace command

// From daemon to client.
namespace event {

enum class Kind : std::uint8_t {
  records,  // a ChannelName, then the next bytes of the stream
  accepted,
  routed,
  freed,
  ended,
  released,
  done,
  answered,
};

struct Accepted {
  static constexpr Kind kind = Kind::accepted;
  ChannelName channel;
  EndpointId peer;
};

// What carries the channel, once something has crossed it.
struct Routed {
  static constexpr Kind kind = Kind::routed;
  ChannelName channel;
  std::array<char, 16> carrier;  // padded with zeros
};

struct Freed {
  static constexpr Kind kind = Kind::freed;
  ChannelName channel;
  std::uint64_t bytes;
};

struct Ended {
  static constexpr Kind kind = Kind::ended;
  ChannelName channel;
  std::uint64_t cause;  // an Errc, widened so that no padding carries the daemon's memory to a client
};

// The daemon's last word about a channel, once its records have arrived or cannot.
struct Released {
  static constexpr Kind kind = Kind::released;
  ChannelName channel;
  std::uint64_t loss;  // an Errc: why they could not
};

struct Done {
  static constexpr Kind kind = Kind::done;
  TransferName name;
  std::uint64_t whole;  // zero if it was stopped, or its channel ended
};

struct Answered {
  static constexpr Kind kind = Kind::answered;
  Cookie question;
  std::uint64_t error;  // an Errc
  Locator locator;
};

}  // namespace event

}  // namespace sluice::ipc
