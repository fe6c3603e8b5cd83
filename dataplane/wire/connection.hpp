// The state of a connection between two engines.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "core/index_list.hpp"
#include "dataplane/wire/channel.hpp"
#include "dataplane/wire/path.hpp"

namespace sluice::dataplane {

struct Connection {
  Incarnation peer{};
  ConnectionId local_id{};  // zero until the handshake is done
  ConnectionId remote_id{};
  std::uint64_t local_challenge = 0;
  std::uint64_t remote_challenge = 0;
  Site site;  // the last that was asked for, until the handshake is done

  std::uint32_t channel_count = 0;
  std::uint32_t opens_sent = 0;
  std::uint32_t opens_heard_of = 0;
  // An Open with an earlier serial could be a late copy for a channel that has since gone.
  std::uint32_t first_fresh_open = 0;

  std::uint8_t path_count = 0;
  bool bulks_turn = false;        // records filled the last frame, so they cannot have this one too
  std::uint32_t lead = no_index;  // the path for records and signals, which is up
  std::array<std::uint32_t, max_paths> path_by_id{};
  Instant last_answered{};  // when the newest frame to be acknowledged, on any path, was sent

  IndexList<&Channel::in_connection> channels;
  // Closed here before the peer accepted them. No Close leaves while there is one, or the peer could
  // take an endpoint for gone whose last messages are behind a lost Open.
  IndexList<&Activity::in_unheard> unheard;
  IndexList<&Activity::in_withheld> withheld;  // whose Close waits for that
  // What waits to be sent, most urgent first.
  IndexList<&Activity::in_signalling> signalling;
  SentQueue lost;
  IndexList<&Share::in_sending> sending;
  SentQueue lost_bulk;
  IndexList<&Share::in_pushing> pushing;
  ServiceClock bulk_service;  // of its shares

  [[nodiscard]] bool established() const { return local_id != ConnectionId{}; }
  [[nodiscard]] std::span<const std::uint32_t> paths() const { return {path_by_id.data(), path_count}; }
  [[nodiscard]] bool has_records() const { return !lost.empty() || !sending.empty(); }
  [[nodiscard]] bool has_bulk() const { return !lost_bulk.empty() || !pushing.empty(); }
  [[nodiscard]] SentQueue& lost_queue(const Content& content) {
    return content.kind == Content::Kind::bulk ? lost_bulk : lost;
  }

  void hear_of_opens(std::uint32_t count) {
    if (precedes(opens_heard_of, count)) opens_heard_of = count;
  }
};

}  // namespace sluice::dataplane
