// The state of a channel, its transfers and its port.
#pragma once

#include <cstdint>
#include <memory>

#include "core/channel.hpp"
#include "core/index_list.hpp"
#include "dataplane/frag/reassembly.hpp"
#include "dataplane/frag/send_queue.hpp"

namespace sluice::dataplane {

struct Sink {
  std::uint32_t channel = no_index;
  MutableBytes buffer;
  Cookie cookie{};
  RangeSet placed;
  ListLinks in_channel;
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
  ListLinks in_connection;  // while it has bytes that were never sent
};

// One direction's credit, as both ends keep it. The receiver grants, the sender may give some back,
// and each learns the other's count late.
struct CreditLine {
  std::uint64_t granted = 0;
  std::uint64_t forfeited = 0;
  std::uint64_t wanted = 0;  // how far the sender had records waiting when it last ran out

  // The stream may run up to this offset.
  [[nodiscard]] std::uint64_t limit() const { return granted - forfeited; }
};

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
  ChannelId remote{};                   // zero until the peer accepts

  SendQueue queue;
  std::uint64_t sent = 0;
  CreditLine outbound;

  std::uint64_t delivered = 0;
  CreditLine inbound;
  std::uint32_t window = 0;  // the credit that it is topped up to
  std::unique_ptr<Reassembly> held;

  EndpointId peer{};
  std::unique_ptr<Secret> secret;  // the peer's, until it accepts
  ChannelId successor{};           // waits for this one to finish closing

  IndexList<&Sink::in_channel> sinks;
  IndexList<&Push::in_channel> pushes;

  ListLinks in_port;
  ListLinks in_connection;
  ListLinks in_signalling;
  ListLinks in_sending;
  ListLinks in_holders;
  ListLinks in_starving;
  ListLinks in_stalled;
  ListLinks in_closing;
  ListLinks in_unheard;

  [[nodiscard]] bool open_at_both_ends() const { return remote != ChannelId{}; }
  [[nodiscard]] bool has_said_all() const { return phase == Phase::closing && queue.size() == 0; }
  [[nodiscard]] std::uint64_t unspent_credit() const { return inbound.limit() - delivered; }
};

struct Port {
  EndpointId id{};
  Secret secret{};
  ChannelListener* listener = nullptr;  // null once detached; the port lasts while channels drain
  std::uint64_t credit_out = 0;         // granted to senders and not yet delivered

  IndexList<&Channel::in_port> channels;
  IndexList<&Channel::in_holders> holders;    // with credit that could be recalled
  IndexList<&Channel::in_starving> starving;  // waiting for credit
  IndexList<&Channel::in_stalled> stalled;    // waiting for the listener to have room
  ListLinks in_resumed;
};

}  // namespace sluice::dataplane
