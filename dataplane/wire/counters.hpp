// What an engine counts. Its thread writes; any thread reads.
#pragma once

#include "core/counter.hpp"
#include "core/histogram.hpp"

namespace sluice::dataplane {

struct FrameCounters {
  Counter rx_frames;
  Counter rx_bytes;
  Counter tx_frames;
  Counter tx_bytes;
  Counter retransmitted_frames;
  Counter corrupt_frames;      // wrong checksum, version or shape
  Counter unauthentic_frames;  // on a connection, but not sealed with its key
  Counter duplicate_frames;    // seen before, or too old to tell
  Counter refused_frames;      // left unacknowledged, for a chunk that was malformed or could not be held
  Counter stray_frames;        // for no known connection

  Counter lost_frames;       // sent, and given up
  Counter probes;            // sent because an acknowledgement was overdue
  Counter congestion_marks;  // frames that arrived with ECN's mark
  Counter failovers;         // paths whose traffic moved off this rail
  Counter rejoins;           // and that came back
  Counter paths_down;        // now
  Counter port_changes;      // paths that moved to another source port
  Counter mtu_reductions;    // paths that met a hop which drops large frames
  Counter rdma_rx_bytes;
  Counter rdma_tx_bytes;
  Counter rdma_fallbacks;  // times that bulk went back to frames
  DurationHistogram round_trip;
};

struct EngineCounters {
  Counter connections;    // now
  Counter channels;       // now
  Counter blocks_in_use;  // now: memory that holds unacknowledged or undelivered records
  Counter credit_stalls;
  Counter connection_failures;
  DurationHistogram delivery;  // from a record's commit to its acknowledgement, for a sample of records
};

}  // namespace sluice::dataplane
