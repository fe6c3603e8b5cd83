// What an endpoint knows of a peer, and of the channels that lead to it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/route.hpp"
#include "core/stager.hpp"
#include "matching/operation.hpp"
#include "rma/track.hpp"

namespace sluice::matching {

struct Link {
  Remote* peer = nullptr;  // null once the endpoint has let go of the channel
  ChannelId channel{};
  std::vector<std::byte> partial;  // the start of a record that was cut
};

// A route, with the endpoint's view of its channels.
struct Way {
  Route* route = nullptr;
  Stager* stager = nullptr;  // without one, no buffer is on a device
  RouteLimits limits{};
  std::vector<Link> links;  // by channel index
  std::size_t channels = 0;
  bool stirred = false;  // a channel came or went
  Traffic traffic;
  std::unique_ptr<rma::Executor> executor;

  [[nodiscard]] BulkCarrier& bulk() const {
    return stager != nullptr ? *stager : static_cast<BulkCarrier&>(*route);
  }
  // The channel has ended, or is about to be closed.
  void forget(ChannelId channel) const {
    executor->forget(channel);
    if (stager != nullptr) stager->forget(channel);
  }
};

struct Port {
  Way* way = nullptr;
  ChannelId channel{};

  explicit operator bool() const { return way != nullptr; }
  friend bool operator==(const Port&, const Port&) = default;
};

// An announced message, before or after its match.
struct Incoming {
  Arrival* arrival = nullptr;
  Operation* receive = nullptr;
};

// What the throttle keeps for one sender.
struct Intake {
  std::int32_t left = first_allowance;  // messages that it may still send
  std::int32_t renew_at = first_allowance / 2;
  Pace pace = Pace::free;
  bool held = false;  // its allowance was not renewed
  bool watched = false;
  bool consumed = false;  // one of its waiting messages was taken, since the throttle last looked
  bool missed = false;    // or a probe for one found nothing
  bool notifies = false;  // its notices become completions, which pile up like messages
  Instant last_consumed{};
};

// As a Hook, it is on the list of peers that wait for room.
struct Remote : Hook {
  enum class Phase : std::uint8_t {
    live,
    leaving,  // disconnected here, and still sending what it owes
    gone,     // kept so that its handle gives the cause, and for its unreceived messages
  };

  // A message shorter than this goes straight to the route. Zero whenever anything is unusual.
  std::size_t direct_below = 0;
  // Each side sends everything on one channel: two differ only if both sides opened one at once.
  Port out;
  Port in;
  std::uint64_t allowance = first_allowance;  // messages that we may still send
  Intake intake;
  Precedent sent;
  Precedent received;

  Peer handle{};
  Phase phase = Phase::live;
  Errc cause = Errc::ok;  // why nothing more can be sent
  bool heard = false;     // from it, so its address is good
  bool blind = false;     // a send completed before that
  bool watched = false;   // its timer is set
  bool ending = false;    // its own channel has closed, and only answers are awaited on ours

  List<Receive, OfPeer> posted;  // for it alone, and indexed
  List<Operation, OfPeer> queued;
  List<Operation, OfPeer> starved;  // receives for which the route had no sink
  List<Operation, OfPeer> waiting;
  Backlog replies;         // control records; they go before messages
  Pace pace = Pace::free;  // that it asks of us

  std::size_t copies = 0;  // operations that carry a copy

  std::unique_ptr<rma::Track> track;  // from the first one-sided operation on

  std::size_t arrivals = 0;
  absl::flat_hash_map<Ticket, Incoming> incoming;

  EndpointId id{};
  std::optional<Locator> locator;

  [[nodiscard]] std::uint32_t index() const { return index_of(handle); }

  // Call this after changing anything that it reads.
  void review() {
    const bool usual = out && heard && cause == Errc::ok && queued.empty() && replies.empty();
    direct_below = usual ? eager_limit() + 1 : 0;
  }

  [[nodiscard]] std::size_t eager_limit() const {
    return pace == Pace::free ? out.way->limits.eager_bytes : inline_payload;
  }
};

}  // namespace sluice::matching
