// The state of a channel, its transfers and its port.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "core/channel.hpp"
#include "core/index_list.hpp"
#include "dataplane/frag/reassembly.hpp"
#include "dataplane/frag/send_queue.hpp"
#include "dataplane/wire/control.hpp"
#include "dataplane/wire/service_clock.hpp"

namespace sluice::dataplane {

struct Sink {
  std::uint32_t channel = no_index;
  MutableBytes buffer;
  Cookie cookie{};
  RangeSet placed;
  ListLinks in_channel;
  std::uint32_t offloaded_on = no_index;  // the connection whose RDMA pair has been let into it

  // A peer could otherwise make islands without end.
  [[nodiscard]] bool has_room_at(std::uint64_t offset) const {
    return offset <= placed.floor() || !placed.crowded();
  }
};

struct Push {
  std::uint32_t channel = no_index;
  SinkId sink{};
  std::uint64_t sink_offset = 0;
  Bytes bytes;
  Cookie cookie{};
  std::uint64_t sent = 0;
  RangeSet acknowledged;
  ListLinks in_channel;
  ListLinks in_share;                     // while it has bytes that were never sent
  ListLinks in_pair;                      // instead, while it goes by RDMA
  std::uint32_t offloaded_on = no_index;  // the connection whose pair has it
};

// One direction's credit, as both ends keep it. The receiver grants, the sender may give some back,
// and each learns the other's count late.
struct CreditLine {
  std::uint64_t granted = 0;
  std::uint64_t forfeited = 0;

  // The stream may run up to this offset.
  [[nodiscard]] std::uint64_t limit() const { return granted - forfeited; }
};

// All that an idle channel costs. A daemon may have a million.
struct Channel {
  enum class Phase : std::uint8_t {
    live,
    closing,  // by this side: still sending what was committed, and deaf
    ended,    // by the other side, or with the connection: still delivering what had arrived
  };

  Phase phase = Phase::live;
  Errc cause = Errc::ok;  // once it is not live
  bool accepted_here = false;
  bool recalling = false;
  std::uint32_t port = no_index;        // none for a channel that exists only to refuse
  std::uint32_t connection = no_index;  // none once ended
  std::uint32_t activity = no_index;    // none only while it is live, open at both ends and idle
  ChannelId remote{};                   // zero until the peer accepts
  EndpointId peer{};

  std::uint64_t sent = 0;
  CreditLine outbound;

  std::uint64_t delivered = 0;
  CreditLine inbound;
  std::uint32_t window = 0;  // the credit that it is topped up to

  ListLinks in_port;
  ListLinks in_connection;
  ListLinks in_holders;

  [[nodiscard]] bool open_at_both_ends() const { return remote != ChannelId{}; }
  [[nodiscard]] std::uint64_t unspent_credit() const { return inbound.limit() - delivered; }
};
static_assert(sizeof(Channel) == 112);

// The rest of a channel's state, which it has only while something is under way, and a little longer.
struct Activity {
  std::uint32_t channel = no_index;
  std::uint32_t share = no_index;  // once it has had something to send

  SendQueue queue;
  std::unique_ptr<Reassembly> held;
  // How far the sender had records waiting when it last ran out of credit.
  std::uint64_t wanted_out = 0;
  std::uint64_t wanted_in = 0;
  // One record at a time is timed, from its commit until the queue is acknowledged up to here.
  std::uint64_t timed_end = 0;
  Instant timed_since = never;

  // The peer's, until it accepts.
  Secret secret{};
  Site site;
  // A successor waits for its predecessor to finish closing.
  std::uint32_t successor = no_index;
  std::uint32_t predecessor = no_index;

  IndexList<&Sink::in_channel> sinks;
  IndexList<&Push::in_channel> pushes;

  ListLinks in_signalling;
  ListLinks in_sending;
  ListLinks in_starving;
  ListLinks in_stalled;
  ListLinks in_closing;
  ListLinks in_unheard;
  ListLinks in_withheld;
};

// What one port has to send on one connection. Shares take turns, so a port gains nothing by having many
// channels or pushes.
struct Share {
  std::uint32_t connection = no_index;
  std::uint32_t port = no_index;
  std::uint32_t activities = 0;
  std::uint32_t pushed_this_turn = 0;
  ServiceClock::Reading pushed{};

  IndexList<&Activity::in_sending> sending;
  IndexList<&Push::in_share> pushing;
  ListLinks in_sending;
  ListLinks in_pushing;
};

struct Port {
  EndpointId id{};
  Secret secret{};
  ChannelListener* listener = nullptr;  // null once detached; the port lasts while channels drain
  std::uint64_t credit_out = 0;         // granted to senders and not yet delivered

  IndexList<&Channel::in_port> channels;
  IndexList<&Channel::in_holders> holders;     // with credit that could be recalled
  IndexList<&Activity::in_starving> starving;  // waiting for credit
  IndexList<&Activity::in_stalled> stalled;    // waiting for the listener to have room
  ListLinks in_resumed;
  std::array<ServiceClock::Reading, max_paths> served{};  // by rail
};

}  // namespace sluice::dataplane
