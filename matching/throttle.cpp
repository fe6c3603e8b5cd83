#include "matching/throttle.hpp"

namespace sluice::matching {
namespace {

constexpr Duration review_interval = std::chrono::milliseconds(2);

// An application that takes none of a peer's backlog for this long, and asks for something else, is stuck.
constexpr Duration stuck_after = std::chrono::milliseconds(250);

constexpr std::size_t widest_window = 32 << 10;

}  // namespace

// Together, the senders' windows stay within half the limit.
std::uint32_t Throttle::window() const {
  const std::size_t share = state_.config.unexpected_messages / 2 / (state_.peer_by_id.size() + 1);
  return static_cast<std::uint32_t>(std::clamp<std::size_t>(share, first_allowance, widest_window));
}

bool Throttle::over_share(const Remote& peer, std::size_t slack) const {
  const std::size_t mark = message_mark_ / slack;
  if (peer.intake.notifies && state_.completions.notices() > mark) return true;
  const std::size_t total = state_.arrivals.size();
  // Short of the limit, a peer with less than half its share is not the cause of the pile.
  const bool full = total >= state_.config.unexpected_messages;
  return total > mark && peer.arrivals > (full ? 0 : mark / 2 / (state_.peer_by_id.size() + 1));
}

bool Throttle::renew(Remote& peer) {
  Intake& intake = peer.intake;
  if (intake.left < 0) return false;
  if (intake.held) return true;
  if (over_share(peer, 1)) {
    intake.held = true;
    watch(peer);
  } else {
    tell(peer, intake.pace, window());
  }
  return true;
}

void Throttle::tell(Remote& peer, Pace pace, std::uint32_t more) {
  Intake& intake = peer.intake;
  intake.pace = pace;
  if (more != 0) {
    intake.held = false;
    intake.renew_at = static_cast<std::int32_t>(more / 2);
    more -= std::min(more, static_cast<std::uint32_t>(intake.left));
    intake.left += static_cast<std::int32_t>(more);
  }
  state_.reply(peer, record::Throttle{pace, more});
  if (pace != Pace::free) watch(peer);
}

void Throttle::watch(Remote& peer) {
  if (std::exchange(peer.intake.watched, true)) return;
  peer.intake.consumed = true;
  watched_.push_back(peer.handle);
}

bool Throttle::stuck_without(Remote& peer, bool missed_anyone) {
  Intake& intake = peer.intake;
  const bool missed = std::exchange(intake.missed, false) || missed_anyone;
  if (state_.now - intake.last_consumed < stuck_after) return false;
  state_.index_posted();
  return missed || state_.posted.awaits_anyone() || !peer.posted.empty();
}

std::vector<Peer> Throttle::tend(bool waiting) {
  const bool missed_anyone = std::exchange(missed_anyone_, false);
  std::vector<Peer> beyond_help;
  std::erase_if(watched_, [&](Peer handle) {
    Remote* peer = state_.peers.find(handle);
    if (peer == nullptr || peer->phase != Remote::Phase::live) return true;
    Intake& intake = peer->intake;
    if (std::exchange(intake.consumed, false)) intake.last_consumed = state_.now;
    const bool stuck = waiting && stuck_without(*peer, missed_anyone);
    const bool frugal = intake.pace != Pace::free && state_.arrival_bytes > byte_mark_ / 2;
    const Pace pace = !frugal ? Pace::free : stuck ? Pace::insist : Pace::announce;
    // Once a held peer has used its allowance, all that it completed is here, and ending it loses nothing.
    const bool stopped = intake.held && stuck && intake.left == 0;
    const bool full = state_.arrivals.size() >= state_.config.unexpected_messages;
    if (stopped && full) {
      beyond_help.push_back(handle);
    } else if (stopped || (intake.held && !over_share(*peer, 2))) {
      tell(*peer, pace, window());
    } else if (pace != intake.pace) {
      tell(*peer, pace, 0);
    }
    intake.watched = intake.held || intake.pace != Pace::free || over_share(*peer, 2);
    return !intake.watched;
  });
  return beyond_help;
}

Instant Throttle::next_deadline() const { return watched_.empty() ? never : state_.now + review_interval; }

}  // namespace sluice::matching
