#include "matching/throttle.hpp"

namespace sluice::matching {
namespace {

constexpr Duration review_interval = std::chrono::milliseconds(2);

// An application that takes none of its backlog for this long, and asks for something else, is stuck.
constexpr Duration stuck_after = std::chrono::milliseconds(250);

}  // namespace

Pace Throttle::pace_for(const Remote& peer, std::size_t slack) const {
  const std::size_t mark = message_mark_ / slack;
  // A peer with less than half its share is not the cause of the pile.
  const std::size_t senders = std::max<std::size_t>(state_.peer_by_id.size(), 1);
  if (state_.arrivals.size() > mark && peer.arrivals > mark / 2 / senders) return Pace::hold;
  return state_.arrival_bytes > byte_mark_ / slack ? Pace::announce : Pace::free;
}

void Throttle::restrain(Remote& peer) {
  const Pace pace = pace_for(peer, 1);
  if (pace <= peer.allowed) return;
  if (peer.allowed == Pace::free) restrained_.push_back(peer.handle);
  peer.allowed = pace;
  state_.reply(peer, record::Throttle{pace, 0});
}

void Throttle::tend() {
  if (std::exchange(consumed_, false)) last_consumed_ = state_.now;
  const bool asking = std::exchange(missed_, false) || !state_.posted.empty();
  const bool stuck = asking && state_.now - last_consumed_ >= stuck_after;
  const auto allowance = static_cast<std::uint32_t>(std::clamp<std::size_t>(message_mark_ / 64, 1, 1 << 16));
  std::erase_if(restrained_, [&](Peer handle) {
    Remote* peer = state_.peers.find(handle);
    if (peer == nullptr || peer->phase != Remote::Phase::live) return true;
    const Pace pace = std::min(peer->allowed, pace_for(*peer, 2));
    const bool trickle = pace == Pace::hold && stuck && peer->replies.empty();
    if (pace != peer->allowed || trickle) state_.reply(*peer, record::Throttle{pace, allowance});
    peer->allowed = pace;
    return pace == Pace::free;
  });
}

Instant Throttle::next_deadline() const { return restrained_.empty() ? never : state_.now + review_interval; }

}  // namespace sluice::matching
