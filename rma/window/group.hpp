// A window's members, and the signals that they send each other. Only Requests are used, in a lane and under
// tags of the window's own, so nothing that belongs to the application is taken. One thread at a time.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "sluice/window.hpp"

namespace sluice::window {

// What a member tells the others as it joins.
struct Card {
  Key memory{};
  Key locks{};  // random, so it also makes the tags of the signals to that member unique
  std::uint64_t size = 0;
};

enum class Signal : std::uint8_t { barrier, posted, completed, wake };

inline void keep_first_failure(Status& kept, const Status& next) {
  if (kept.ok() && !next.ok()) kept = next;
}

class Group {
 public:
  // Checks the list, and sends nothing.
  Group(Endpoint& endpoint, std::span<const Peer> peers);

  // Exchanges cards with every member. Throws Error.
  void join(const Card& card, const WindowOptions& options);
  // Call it before the regions on the card close, which is how the others learn that this member has left.
  void leave();

  [[nodiscard]] Endpoint& endpoint() const { return endpoint_; }
  [[nodiscard]] Rank rank() const { return rank_; }
  [[nodiscard]] Rank size() const { return static_cast<Rank>(members_.size()); }
  [[nodiscard]] Peer peer(Rank rank) const { return members_[rank].peer; }
  [[nodiscard]] const Card& card(Rank rank) const { return members_[rank].card; }
  [[nodiscard]] Status blame(Rank rank, Errc cause) const { return {.error = cause, .peer = peer(rank)}; }

  // The receiver's `await` returns `news`. It fails only if that member is already known to have gone.
  Status send(Rank to, Signal signal, const Status& news = {});
  // Never waits, and may therefore be lost.
  void nudge(Rank to, Signal signal);
  // Nothing if neither the signal nor the member's departure has come by `limit`.
  std::optional<Status> await(Rank from, Signal signal, Deadline limit = never);
  void discard(Rank from, Signal signal);

  // Returns a failure if any member brought one, or has gone.
  Status barrier(Status news);

 private:
  struct Member {
    Peer peer;
    Card card{};
    Request signal{};  // the last one sent there
    Request probe{};
    Deadline next_probe{};
    bool left = false;
  };

  void probe(Member& member);
  [[nodiscard]] Tag tag_for(Rank receiver, Signal signal) const;
  [[nodiscard]] Filter filter_for(Signal signal) const;
  [[nodiscard]] Rank rank_of(Peer peer) const;

  Endpoint& endpoint_;
  std::vector<Member> members_;
  Rank rank_ = 0;
};

}  // namespace sluice::window
