// The frame format, as docs/protocol.md describes it. Every struct is packed and little-endian.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/bytes.hpp"
#include "core/channel.hpp"
#include "dataplane/wire/ids.hpp"
#include "dataplane/wire/keyring.hpp"

namespace sluice::dataplane {

inline constexpr std::uint8_t wire_version = 2;

namespace frame_flag {
inline constexpr std::uint8_t control = 1;  // for the handshaker; has no connection or number
inline constexpr std::uint8_t ack_now = 2;  // the sender is waiting, so do not delay the acknowledgement
inline constexpr std::uint8_t unheard = 4;  // the sender's last few probes on this path got no answer
inline constexpr std::uint8_t sealed = 8;   // a tag follows the header, and the rest is encrypted
}  // namespace frame_flag

inline constexpr std::uint32_t tag_size = 16;

// Makes the key of one sealed control frame.
struct [[gnu::packed]] Salt {
  std::uint64_t serial = 0;
  std::uint64_t check = 0;  // a hash of the serial that only its sender can compute
};

struct [[gnu::packed]] FrameHeader {
  std::uint32_t checksum = 0;  // CRC32C of all that follows; in a sealed data frame, part of the nonce
  std::uint8_t version = wire_version;
  std::uint8_t flags = 0;
  EngineIndex engine = 0;           // which of the receiving node's engines
  EngineIndex source_engine = 0;    // and of the sending node's, so that any frame can be answered
  std::uint8_t path_and_epoch = 0;  // four bits each: the connection's path below, its key above
  ConnectionId connection{};        // the receiver's id
  std::uint64_t number = 0;

  [[nodiscard]] PathId path() const { return path_and_epoch & 0xfU; }
  [[nodiscard]] KeyEpoch epoch() const { return path_and_epoch >> 4U; }
  void mark_sealed(KeyEpoch epoch) {
    flags |= frame_flag::sealed;
    path_and_epoch = static_cast<std::uint8_t>(path() | epoch << 4U);
  }

  // Only a sealed control frame has one.
  [[nodiscard]] Salt salt() const { return {raw(connection), number}; }
  void set_salt(const Salt& salt) {
    connection = ConnectionId{salt.serial};
    number = salt.check;
  }
};
static_assert(sizeof(FrameHeader) == 25);

// A frame's body is a run of chunks. Readers skip kinds that they do not know, and bytes past the
// fields that they do; that is how the format grows.
enum class ChunkKind : std::uint8_t {
  padding,  // to the end of the frame, with no size
  ack,
  ping,
  open,
  credit,
  close,
  stream,
  bulk,
  hello,
  reset,
  lookup,
  found,
  pair,
  refusal,
};

struct [[gnu::packed]] ChunkHeader {
  ChunkKind kind{};
  std::uint16_t size = 0;  // of what follows
};

namespace chunk {

// Followed by AckRanges, newest first.
struct [[gnu::packed]] Ack {
  static constexpr ChunkKind kind = ChunkKind::ack;
  std::uint64_t largest = 0;
  std::uint16_t delay_us = 0;  // since `largest` arrived
  std::uint16_t lag_us = 0;    // how long this host takes over one pass
  std::uint16_t marks = 0;     // frames that came with a congestion mark, so far; it wraps
  std::uint16_t tick = 0;      // this host's clock, in units of 2^17 ns; it wraps
  std::uint32_t opens = 0;     // the serial of this side's next Open
};

struct [[gnu::packed]] AckRange {
  std::uint32_t below = 0;  // how far its highest number is below `largest`
  std::uint32_t count = 0;
};

struct [[gnu::packed]] Open {
  static constexpr ChunkKind kind = ChunkKind::open;
  ChannelId source{};
  EndpointId from{};
  EndpointId to{};
  std::uint64_t proof = 0;
  std::uint32_t serial = 0;  // counts every Open on the connection, repeats too; it wraps
};

// Accepts a channel, and then keeps both directions' credit. Every count only grows, so these may be
// lost, repeated and reordered.
struct [[gnu::packed]] Credit {
  static constexpr ChunkKind kind = ChunkKind::credit;
  ChannelId channel{};
  ChannelId source{};
  std::uint64_t granted = 0;
  std::uint64_t forfeited = 0;
  std::uint64_t wanted = 0;
  std::uint8_t recall = 0;
};

struct [[gnu::packed]] Close {
  static constexpr ChunkKind kind = ChunkKind::close;
  ChannelId channel{};
  Errc cause{};
  std::uint32_t opens = 0;  // as in Ack
};

// Followed by the bytes.
struct [[gnu::packed]] Stream {
  static constexpr ChunkKind kind = ChunkKind::stream;
  ChannelId channel{};
  std::uint64_t offset = 0;
};

// Followed by the bytes.
struct [[gnu::packed]] Bulk {
  static constexpr ChunkKind kind = ChunkKind::bulk;
  std::uint32_t channel_index = 0;
  SinkId sink{};
  std::uint64_t offset = 0;
};

// One of the sender's rails. An unused offer has a frame size of zero.
struct [[gnu::packed]] RailOffer {
  Ipv4 ip;
  std::uint16_t port;
  std::uint8_t prefix;
  std::uint8_t network;  // only rails on the same kind of network can talk
  std::uint16_t frame_size;
  std::uint32_t receive_bytes;
};

// Sets up an RDMA pair for one direction of a connection, and says how it stands. Never repeated when lost:
// the sender of the bulk asks again.
struct [[gnu::packed]] Pair {
  static constexpr ChunkKind kind = ChunkKind::pair;
  enum class Step : std::uint8_t {
    invite,  // from the sender
    ask,
    open,  // from the receiver
    closed,
    failed,
  };

  Step step{};
  std::uint64_t serial = 0;
  std::uint64_t placed = 0;  // how many pieces the receiver has
  std::array<std::byte, 40> name{};
};

// Always of one size, so that the reply is no larger than the question.
struct [[gnu::packed]] Hello {
  static constexpr ChunkKind kind = ChunkKind::hello;
  Incarnation from{};
  Incarnation to{};
  ConnectionId id{};
  ConnectionId echo{};       // the receiver's id, once known
  std::uint64_t serial = 0;  // a later connection from one incarnation has a larger one
  std::uint64_t challenge = 0;
  std::uint8_t confirmed = 0;  // the sender has seen its id echoed, and needs no reply
  std::uint8_t flow = 0;       // unless zero, this left by a port on which nobody listens
  std::uint8_t sent_on = 0;    // which of `rails`
  std::array<RailOffer, max_paths> rails{};
};

// Either id may be zero, when the sender does not know it.
struct [[gnu::packed]] Reset {
  static constexpr ChunkKind kind = ChunkKind::reset;
  Incarnation from{};
  ConnectionId senders_id{};
  ConnectionId receivers_id{};
  Errc cause{};
};

// Follows the Reset that answers a Hello for another incarnation: where that Hello arrived.
struct [[gnu::packed]] Place {
  Ipv4 ip{};
  std::uint16_t port = 0;
  EngineIndex engine = 0;
};

struct [[gnu::packed]] Ping {
  static constexpr ChunkKind kind = ChunkKind::ping;
  std::array<std::byte, sizeof(Reset)> padding{};  // so that it is large enough to be answered with one
};

// Followed by the name.
struct [[gnu::packed]] Lookup {
  static constexpr ChunkKind kind = ChunkKind::lookup;
  std::uint64_t nonce = 0;
  std::uint64_t token = 0;
  std::uint8_t flow = 0;                // as in Hello
  std::uint16_t port = 0;               // where the asker listens
  std::array<std::byte, 29> padding{};  // so that the reply is no larger than the question
};

// Followed by a Locator.
struct [[gnu::packed]] Found {
  static constexpr ChunkKind kind = ChunkKind::found;
  std::uint64_t nonce = 0;
  Errc error{};
};

// Answers a control frame whose sender has another key, or none. It is the one frame that is never sealed.
struct [[gnu::packed]] Refusal {
  static constexpr ChunkKind kind = ChunkKind::refusal;
  Salt salt;                     // of that frame
  std::uint32_t generation = 0;  // of the refuser's key; zero if it has none
};

}  // namespace chunk

// A smaller frame for an unknown connection gets no Reset, which would amplify a flood with a forged source.
inline constexpr std::size_t reset_frame_size =
    sizeof(FrameHeader) + sizeof(ChunkHeader) + sizeof(chunk::Reset);
// Nor does one that is smaller than this get a Hello.
inline constexpr std::size_t hello_frame_size =
    sizeof(FrameHeader) + sizeof(ChunkHeader) + sizeof(chunk::Hello);

// Whether one count that wraps has passed another.
constexpr bool precedes(std::uint32_t earlier, std::uint32_t later) {
  return static_cast<std::int32_t>(later - earlier) > 0;
}

// Shows that the opener of a channel holds the destination's secret. The challenge is fresh for each
// connection and the source for each channel, so a proof is good once.
std::uint64_t open_proof(const Secret& secret, std::uint64_t challenge, const chunk::Open& open);

// What stands for a name's token on the wire.
std::uint64_t token_digest(std::string_view token);

}  // namespace sluice::dataplane
