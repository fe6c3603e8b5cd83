// Measurements in the simulator. The tests hold small ones to their targets, and bench/simulated prints them
// in full. Shares are of what the link could carry in full frames of bulk.
#pragma once

#include "tests/simulator/applications.hpp"

namespace sluice::test {

// The share of the link's bit rate that is payload, when every frame is full of bulk.
double payload_share(std::uint32_t frame_size);
// Of what `rail` could carry in that time.
double share_of(const RailSettings& rail, std::uint64_t bytes, Duration length);

struct Setting {
  RailSettings rail{.cable{.gigabits = 100}};
  Duration round_trip = 10us;  // of the cables alone
  Duration warm_up = 2ms;
  Duration length = 5ms;
  double loss = 0;
  std::size_t message_bytes = 1 << 20;
  std::size_t depth = 4;
  Duration stagger{};  // between one sender's start and the next
};

struct Sharing {
  double total = 0;
  double slowest_to_fastest = 0;
  Duration idle_round_trip{};
  // Of small messages to the same receiver: from the first sender, and from a node that sends nothing else.
  Duration senders_p99{};
  Duration bystanders_p99{};
  std::uint64_t overflows = 0;
};

Sharing send_to_one_receiver(std::size_t senders, const Setting& setting);

struct Rivalry {
  double sluice = 0;
  double tcp = 0;
  // A small message's median beside Sluice's flow, half of `length` after TCP has left.
  Duration round_trip_afterwards{};
};

// The second flow starts `stagger` after the first.
Rivalry run_beside_tcp(const Setting& setting, bool tcp_first, TcpKind kind);

// Bytes for each idle connection, in the engine and its handshaker: what channels from so many peers cost
// beyond as many from one.
double measure_connection(std::size_t peers, std::size_t rails);

struct PeerCosts {
  double ns_for_each_frame = 0;  // real time, when every peer in turn is sent 64 bytes and answers
  double ns_for_an_idle_poll = 0;
};

PeerCosts measure_peers(std::size_t peers, std::size_t rails, std::size_t frames);

enum class Opener : std::uint8_t { peers, ourselves };

// Bytes in an engine with a channel between each of its `ranks` ports and each of as many on every peer, two
// seconds after they were all opened at once.
std::size_t measure_channels(std::size_t peers, std::size_t ranks, Opener opener);

// Each node sends to every other, and checks what it gets. Returns the virtual time taken.
Duration all_to_all(std::size_t nodes);

}  // namespace sluice::test
