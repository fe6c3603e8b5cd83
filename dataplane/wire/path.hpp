// The state of a path: one rail of a connection, in both directions.
#pragma once

#include <cstdint>

#include "core/index_list.hpp"
#include "dataplane/wire/congestion.hpp"
#include "dataplane/wire/frame_limit.hpp"
#include "dataplane/wire/lull.hpp"
#include "dataplane/wire/pacer.hpp"
#include "dataplane/wire/received_frames.hpp"
#include "dataplane/wire/round_trip.hpp"
#include "dataplane/wire/source_port.hpp"

namespace sluice::dataplane {

// What a sent chunk said. Frames are not kept: lost content is encoded again from its source.
struct Content {
  enum class Kind : std::uint8_t {
    ping,
    size_probe,  // a frame of `size` bytes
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

  [[nodiscard]] bool worth_repeating() const { return kind >= Kind::signal && kind <= Kind::bulk; }
};

struct SentChunk {
  Content content;
  std::uint64_t frame = 0;
  Instant time{};
  std::uint8_t flow = 0;
  bool repeated = false;          // by a probe, so losing it needs no further repeat
  std::uint16_t frame_bytes = 0;  // on one chunk of each frame
  // Only in flight: so many frames follow, each as large, with nothing but the next bytes. They hold under
  // 64 KiB in all.
  std::uint8_t more = 0;
  ListLinks in_queue;
};

using SentQueue = IndexList<&SentChunk::in_queue>;

struct Path {
  // Only a path that is up carries more than probes and acknowledgements. A connection always has one.
  enum class Health : std::uint8_t { untried, up, down };

  // After this many probes with no answer, a path tries other source ports and says that it is unheard.
  static constexpr std::uint8_t probes_to_search = 3;

  std::uint32_t connection = no_index;
  PathId id = 0;
  RailIndex rail = 0;
  Health health = Health::untried;
  std::uint8_t probes = 0;  // since the last answer
  NetAddress remote;
  ListLinks in_prompt;
  ListLinks in_backlog;

  std::uint64_t next_number = 0;
  std::uint64_t acknowledged_end = 0;  // one past the largest number acknowledged
  std::uint64_t lost_end = 0;          // and past the largest given up
  SentQueue in_flight;                 // oldest first
  Instant loss_check = never;
  Instant paced_until = never;  // never unless the pacer holds something back
  Instant quiet_since{};        // the last answer, probe or send into an empty path
  Duration silence{};           // counted in timer periods, so that our own pause adds at most one
  std::uint16_t marks_heard = 0;
  bool probe_due = false;
  bool missed = false;  // the connection has had data to send since this path last probed

  bool ack_urgent = false;
  bool peer_unheard = false;  // its last frame said so
  std::uint16_t marks_seen = 0;
  std::uint32_t unacknowledged_bytes = 0;
  Instant largest_arrived{};
  Instant ack_deadline = never;  // never while nothing needs acknowledging

  std::uint64_t tx_bytes = 0;
  std::uint64_t rx_bytes = 0;
  std::uint64_t retransmitted_frames = 0;

  RoundTrip round_trip;
  Pacer pacer;
  FrameLimit frame_limit;
  Lull lull;
  SourcePort source_port;
  CongestionWindow window;
  ReceivedFrames received;

  [[nodiscard]] bool up() const { return health == Health::up; }
};

}  // namespace sluice::dataplane
