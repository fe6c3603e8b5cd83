// The state of a connection and its path.
#pragma once

#include <cstdint>

#include "core/index_list.hpp"
#include "dataplane/wire/channel.hpp"
#include "dataplane/wire/congestion.hpp"
#include "dataplane/wire/frame_limit.hpp"
#include "dataplane/wire/received_frames.hpp"
#include "dataplane/wire/round_trip.hpp"

namespace sluice::dataplane {

// What a sent chunk said. Frames are not kept: lost content is encoded again from its source.
struct Content {
  enum class Kind : std::uint8_t {
    ping,
    signal,
    close,
    stream,
    bulk,
    loan,  // no chunk: `owner` is a LoanId, for the frames from number `offset` to this one
  };

  Kind kind = Kind::ping;
  std::uint16_t size = 0;
  std::uint64_t owner = 0;  // a ChannelId, or for bulk a PushId; either may be stale by now
  std::uint64_t offset = 0;
};

struct SentChunk {
  Content content;
  std::uint64_t frame = 0;
  Instant time{};
  std::uint16_t frame_bytes = 0;  // on one chunk of each frame
  bool repeated = false;          // by a probe, so losing it needs no further repeat
  ListLinks in_queue;
};

using SentQueue = IndexList<&SentChunk::in_queue>;

// One rail of a connection.
struct Path {
  RailIndex rail = 0;
  NetAddress remote;
  FrameLimit frame_limit;

  std::uint64_t next_number = 0;
  std::uint64_t acknowledged_end = 0;  // one past the largest number acknowledged
  SentQueue in_flight;                 // oldest first
  CongestionWindow window;
  RoundTrip round_trip;
  Instant loss_check = never;
  Instant quiet_since{};  // the last progress, probe or send into an empty path
  Duration silence{};     // counted in timer periods, so that our own pause adds at most one
  std::uint8_t probes = 0;
  bool probe_due = false;

  ReceivedFrames received;
  std::uint64_t newest_seen = 0;  // counting the frame being read
  Instant largest_arrived{};
  Instant ack_deadline = never;  // never while nothing needs acknowledging
  std::uint32_t unacknowledged_bytes = 0;
  bool ack_urgent = false;
};

struct Connection {
  Incarnation peer{};
  EngineIndex remote_engine = 0;
  ConnectionId local_id{};  // zero until the handshake is done
  ConnectionId remote_id{};
  std::uint64_t local_challenge = 0;
  std::uint64_t remote_challenge = 0;
  // An Open in an earlier frame could be a late copy for a channel that has since gone.
  std::uint64_t first_fresh_open = 0;
  std::uint32_t channel_count = 0;

  Path path;

  IndexList<&Channel::in_connection> channels;
  // Closed here before the peer accepted them. No Close leaves while there is one, or the peer could
  // take an endpoint for gone whose last messages are behind a lost Open.
  IndexList<&Channel::in_unheard> unheard;
  // What waits to be sent, most urgent first.
  IndexList<&Channel::in_signalling> signalling;
  SentQueue lost;
  IndexList<&Channel::in_sending> sending;
  IndexList<&Push::in_connection> pushing;

  ListLinks in_rail;

  [[nodiscard]] bool established() const { return local_id != ConnectionId{}; }
  [[nodiscard]] bool has_data() const { return !lost.empty() || !sending.empty() || !pushing.empty(); }
};

}  // namespace sluice::dataplane
