#include "matching/peers.hpp"

namespace sluice::matching {
namespace {

// A program that uses only Requests never polls its departures, so they may not pile up without end.
// There is room for these, and for every peer that was ever alive at one time.
constexpr std::size_t spare_departures = 4096;

}  // namespace

using Phase = Remote::Phase;

Remote& Peers::add(EndpointId id) {
  const auto [handle, peer] = state_.peers.emplace();
  peer.handle = state_.peer_by_id[id] = handle;
  peer.id = id;
  most_ = std::max(most_, ++count_);
  return peer;
}

Remote& Peers::meet_self(const Locator& own) {
  self_ = &meet(own);
  self_->heard = true;
  return *self_;
}

Remote& Peers::meet(const Locator& locator) {
  const auto known = state_.peer_by_id.find(locator.endpoint);
  Remote* peer = known == state_.peer_by_id.end() ? nullptr : &state_.peers[known->second];
  // One that ended is still listed only while its messages wait, and they can be had by its address.
  const bool ended = peer != nullptr && (peer->cause == Errc::peer_closed || peer->cause == Errc::peer_died);
  if (peer == nullptr || (peer->cause != Errc::ok && !ended)) peer = &add(locator.endpoint);
  peer->locator = locator;
  return *peer;
}

void Peers::attach(Remote& peer, Port port) {
  Way& way = *port.way;
  if (index_of(port.channel) >= way.links.size()) way.links.resize(index_of(port.channel) + 1);
  way.links[index_of(port.channel)] = {.peer = &peer, .channel = port.channel};
  ++way.channels;
  way.stirred = true;
  peer.in = port;
  if (!peer.out) peer.out = port;
  peer.review();
}

Errc Peers::reach(Remote& peer) {
  if (peer.out || peer.cause != Errc::ok) return peer.cause;
  for (Way& way : state_.ways) {
    const ChannelId channel = way.route == nullptr ? ChannelId{} : way.route->open(*peer.locator);
    if (channel == ChannelId{}) continue;
    attach(peer, {&way, channel});
    return Errc::ok;
  }
  fail(peer, Errc::peer_unreachable);
  return Errc::peer_unreachable;
}

void Peers::accepted(Port port, EndpointId id) {
  const auto known = state_.peer_by_id.find(id);
  Remote* peer = known == state_.peer_by_id.end() ? nullptr : &state_.peers[known->second];
  // A peer that has sent on another channel has since let that go, and is starting afresh.
  if (peer == nullptr || peer->heard || peer->ending || peer->phase == Phase::gone) peer = &add(id);
  peer->heard = true;
  attach(*peer, port);
  if (left_ != Errc::ok) leave(*peer, left_);
}

void Peers::closed(Port port, Errc cause) {
  Link& link = port.way->links[index_of(port.channel)];
  Remote* const peer = link.peer;
  link = {};
  --port.way->channels;
  port.way->forget(port.channel);
  if (peer == nullptr) return;
  if (port != peer->in) {
    // The peer sends on its own channel, where messages may still be on their way.
    one_sided_.drop_track(*peer, cause);
    peer->out = {};
  } else if (peer->out.way == port.way && peer->out != port && peer->track != nullptr &&
             peer->track->pending.size() != 0) {
    // It answers one-sided requests on ours, where the last answers may still be on their way.
    peer->in = peer->out;
    peer->ending = true;
  } else {
    return fail(*peer, cause);
  }
  peer->replies = {};
  peer->unlink();
  if (peer->cause == Errc::ok) peer->cause = cause;
  while (!peer->queued.empty()) sender_.abort(*peer->queued.front(), cause);
  peer->review();
  const Duration timeout = state_.config.timeout;
  timers_.cancel(peer->index());
  set_timer(*peer, state_.now + (timeout == Duration::zero() ? default_timeout : timeout));
}

void Peers::set_timer(Remote& peer, Instant when) {
  peer.watched = true;
  timers_.no_later_than(peer.index(), when);
}

void Peers::expire() {
  while (timers_.next() <= state_.now) {
    Remote& peer = state_.peers.at(timers_.pop());
    if (!peer.in && peer.phase == Phase::live) {
      reach(peer);
    } else if (!peer.out || peer.ending) {
      fail(peer, peer.cause);
    }
  }
}

// The copies that try_send made are owed to the peer for as long as it is there.
void Peers::end_operations(Remote& peer, Errc cause) {
  one_sided_.drop_track(peer, cause);
  while (!peer.queued.empty()) sender_.abort(*peer.queued.front(), cause);
  while (!peer.starved.empty()) receiver_.abort(*peer.starved.front(), cause);
  state_.index_posted();
  while (!peer.posted.empty()) receiver_.abort(*peer.posted.front(), cause);
  for (Operation* next = peer.waiting.front(); next != nullptr;) {
    Operation& operation = *std::exchange(next, peer.waiting.after(*next));
    if (operation.kind == Completion::Kind::receive) {
      receiver_.abort(operation, cause);
    } else if (operation.report != Report::nothing || peer.phase == Phase::gone) {
      sender_.abort(operation, cause);
    }
  }
}

void Peers::fail(Remote& peer, Errc cause) {
  if (peer.phase == Phase::gone) return;
  if (peer.phase == Phase::live && state_.completions.departures() < spare_departures + most_) {
    state_.completions.push(Completion::Kind::departure, {}) = {.error = cause, .peer = peer.handle};
  }
  if (peer.blind && !peer.heard && cause != Errc::peer_closed) state_.drain_error = cause;
  depart(peer, cause, cause);
}

void Peers::depart(Remote& peer, Errc cause, Errc told) {
  // Its announced messages go first, while freeing the last of them cannot yet retire it.
  receiver_.drop_announced(peer, cause);
  if (peer.phase == Phase::live) peer.cause = cause;
  peer.phase = Phase::gone;
  end_operations(peer, cause);
  for (const Port port : {peer.out, peer.in}) {
    Link* const link = port ? &port.way->links[index_of(port.channel)] : nullptr;
    if (link == nullptr || link->peer != &peer) continue;
    link->peer = nullptr;
    to_close_.push_back({port, told});
  }
  peer.out = peer.in = {};
  peer.replies = {};
  peer.unlink();
  peer.review();
  timers_.cancel(peer.index());
  --count_;
  ++state_.events;
  state_.retire_if_spent(peer);
}

void Peers::leave(Remote& peer, Errc cause) {
  if (peer.phase == Phase::live && (&peer != self_ || left_ != Errc::ok)) {
    peer.phase = Phase::leaving;
    peer.cause = cause;
    end_operations(peer, cause);
    // Any record shows the peer that this channel was ours, so that it takes a later one for a fresh start.
    if (left_ == Errc::ok) state_.reply(peer, record::Throttle{peer.intake.pace, 0});
    peer.review();
    leaving_.push_back(peer.handle);
  }
  if (peer.phase == Phase::live || peer.arrivals == 0 || left_ != Errc::ok) return;
  const std::uint32_t index = peer.index();
  state_.unexpected.for_each([&](UnexpectedQueue::Entry& entry) {
    if (entry.source == index) receiver_.discard(static_cast<Arrival&>(entry), Errc::peer_closed);
  });
}

void Peers::leave_all(Errc cause) {
  left_ = cause;
  state_.peers.for_each([&](Peer, Remote& peer) { leave(peer, cause); });
  state_.arrivals.for_each(
      [&](Message::Id, Arrival& arrival) { receiver_.discard(arrival, Errc::peer_closed); });
}

std::size_t Peers::settle_now() {
  const std::size_t left = std::erase_if(leaving_, [&](Peer handle) {
    Remote* const peer = state_.peers.find(handle);
    if (peer == nullptr || peer->phase == Phase::gone) return true;
    if (peer->out && (peer->copies != 0 || !peer->replies.empty())) return false;
    depart(*peer, Errc::peer_closed, Errc::peer_closed);
    return true;
  });
  const std::size_t work = left + to_close_.size();
  for (const auto& [port, cause] : std::exchange(to_close_, {})) {
    Link& link = port.way->links[index_of(port.channel)];
    if (link.channel != port.channel) continue;
    link = {};
    --port.way->channels;
    port.way->stirred = true;
    port.way->forget(port.channel);
    port.way->route->close(port.channel, cause);
  }
  return work;
}

}  // namespace sluice::matching
