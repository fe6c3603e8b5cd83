// What an engine counts. Its thread writes; any thread reads.
#pragma once

#include "core/counter.hpp"

namespace sluice::dataplane {

struct FrameCounters {
  Counter rx_frames;
  Counter rx_bytes;
  Counter tx_frames;
  Counter tx_bytes;
  Counter retransmitted_frames;
  Counter corrupt_frames;    // wrong checksum, version or shape
  Counter duplicate_frames;  // seen before, or too old to tell
  Counter refused_frames;    // left unacknowledged, for a chunk that was malformed or could not be held
  Counter stray_frames;      // for no known connection
};

struct EngineCounters {
  Counter connections;    // now
  Counter channels;       // now
  Counter blocks_in_use;  // now: memory that holds unacknowledged or undelivered records
  Counter credit_stalls;
  Counter connection_failures;
};

}  // namespace sluice::dataplane
