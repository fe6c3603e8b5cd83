// The way to a sluiced on this host: attaching an endpoint to it, and asking how it is doing.
#pragma once

#include <memory>
#include <string>

#include "core/route.hpp"

namespace sluice::client {

inline constexpr const char* default_socket = "/run/sluice/sluiced.sock";

// Whether a daemon listens there and would let this user in. Any thread.
bool daemon_answers(const std::string& socket);

// Throws Error when there is no daemon at `socket`, it refuses, or it `must_encrypt` and has no key.
std::unique_ptr<HomeRoute> attach_to_daemon(const std::string& socket, ChannelListener& listener,
                                            bool must_encrypt = false);

// One JSON object, or an Error as above. Any thread.
//
//   {"version": "0.1.0", "pid": 812, "uptime_s": 61.2, "socket": "/run/sluice/sluiced.sock",
//    "metrics": "127.0.0.1:9733",                                  or null when they are off
//    "polling_core": 1, "spinning": false,
//    "connections": 1, "channels": 2, "blocks_in_use": 0, "credit_stalls": 0, "connection_failures": 0,
//    "attaches": 3, "evictions": 0, "shared_bytes": 0, "sleeps": 17,
//    "rails": [{"name": "udp:lo", "driver": "udp", "device": "lo", "address": "127.0.0.1:7733",
//               "frame_size": 8972, "receive_bytes": 13458000, "hugepages": false, "numa_node": -1,
//               "rx_frames": 0, "rx_bytes": 0, "tx_frames": 0, "tx_bytes": 0, "retransmitted_frames": 0,
//               "corrupt_frames": 0, "duplicate_frames": 0, "refused_frames": 0, "stray_frames": 0,
//               "send_failures": 0, "receive_drops": 0, "fragments_in_use": 0}],
//    "clients": [{"pid": 930, "uid": 1000, "attached_s": 2.5, "channels": 2, "shared_bytes": 0}]}
std::string query_status(const std::string& socket);

}  // namespace sluice::client
