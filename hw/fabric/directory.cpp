#include "hw/fabric/directory.hpp"

#include <algorithm>

#include "core/locator.hpp"
#include "core/log.hpp"

namespace sluice::hw::fabric {
namespace {

using namespace std::chrono_literals;

constexpr Duration review_interval = 100ms;
constexpr Duration first_retry = 10ms;
constexpr std::uint8_t most_unanswered = 20;  // which take 5 s
constexpr std::uint8_t unanswered_if_foreign = 7;
constexpr std::uint8_t unheard_if_cut_off = 16;

// Far longer than the engine leaves a connection idle.
constexpr Duration known_peer_lasts = 120s;
constexpr Duration unknown_peer_lasts = 5s;

// A peer that was on the fabric is soon asked again, since it gets no frames if it has moved.
Duration wait_for_answer(const Peer& peer) {
  return first_retry * (1U << std::min<unsigned>(peer.unanswered, peer.remote ? 5 : 9));
}

Bytes bytes_of_card(const Card& card) { return std::as_bytes(std::span(&card, 1)); }

}  // namespace

Directory::Directory(Link& link, SideSocket& socket, const RailInfo& rail)
    : link_(link), socket_(socket), rail_(rail) {
  own_.kind = Card::Kind::answer;
  link.info().kind.copy(own_.link_kind.data(), own_.link_kind.size());
  start_afresh();
}

void Directory::start_afresh() {
  const std::vector<std::byte>& name = link_.info().name;
  own_.token = Token{static_cast<std::uint32_t>(random_id()) | 1U};
  own_.name_size = static_cast<std::uint32_t>(name.size());
  std::ranges::copy(name, own_.name.begin());
  for (auto& [key, peer] : peers_) {
    retire(peer);
    doubt(peer);
  }
}

Peer* Directory::search(NetAddress address) {
  const auto found = peers_.find(key_of(address));
  if (found == peers_.end()) return nullptr;
  last_address_ = address;
  last_ = &found->second;
  return last_;
}

const Peer* Directory::review(Peer* peer, NetAddress address, std::uint32_t size, Instant now) {
  if (peer == nullptr) {
    if (peers_.size() >= max_peers) return nullptr;
    last_ = nullptr;
    peer = &peers_[key_of(address)];
    peer->added_at = now;
  }
  if (peer->remote && peer->remote->given_up) doubt(*peer);
  if (peer->connecting) {
    finish_connecting(*peer, address, now);
    return peer->remote ? peer : nullptr;
  }
  if (!peer->remote) {
    // The address may be a forged source that the engine is answering. Questions then add no more than that.
    peer->detoured_bytes = std::min<std::uint32_t>(peer->detoured_bytes + size, sizeof(Card));
    if (now >= peer->review_at && peer->detoured_bytes == sizeof(Card)) ask(*peer, address, now);
    return nullptr;
  }
  if (std::exchange(peer->heard, false)) {
    peer->unanswered = peer->answered_unheard = 0;
    peer->review_at = now + review_interval;
    return peer;
  }
  if (peer->unanswered == most_unanswered) set_aside(*peer);
  ask(*peer, address, now);
  return peer->remote ? peer : nullptr;
}

void Directory::ask(Peer& peer, NetAddress address, Instant now) {
  if (peer.nonce == 0) peer.nonce = random_id();
  socket_.send(address, bytes_of_card({.nonce = peer.nonce, .token = own_.token}), now);
  peer.detoured_bytes = 0;
  peer.asked_at = now;
  peer.review_at = now + wait_for_answer(peer);
  if (peer.unanswered < most_unanswered) ++peer.unanswered;
}

bool Directory::take(const Fragment& datagram, Instant now) {
  Peer* const peer = find(datagram.remote);
  const Card card = datagram.size == sizeof(Card) ? load<Card>(datagram.data) : Card{.kind = Card::Kind{}};
  if (card.kind == Card::Kind::question) {
    own_.nonce = card.nonce;
    socket_.send(datagram.remote, bytes_of_card(own_), now);
    if (peer != nullptr && peer->token != card.token) doubt(*peer);
    return true;
  }
  if (card.kind == Card::Kind::answer) {
    if (peer != nullptr && peer->nonce != 0 && peer->nonce == card.nonce)
      learn(*peer, datagram.remote, card, now);
    return true;
  }
  if (peer == nullptr || peer->remote || peer->connecting || peer->foreign) return false;
  // Earlier questions may have gone out before it started.
  if (!std::exchange(peer->speaks_udp, true)) doubt(*peer);
  if (peer->unanswered >= unanswered_if_foreign) {
    call_foreign(*peer, datagram.remote, "does not say where it is on the fabric");
  }
  return false;
}

void Directory::learn(Peer& peer, NetAddress address, const Card& answer, Instant now) {
  peer.nonce = 0;
  peer.review_at = now + review_interval;
  const bool same = peer.token == answer.token;
  if (same && peer.remote) {
    peer.unanswered = 0;
    if (++peer.answered_unheard != unheard_if_cut_off) return;
    if (!std::exchange(said_unheard_, true)) {
      log::warn(
          "{}:{} hears nothing from {} over the fabric, though it answers over IP; check that the fabric "
          "joins the two devices",
          rail_.driver, rail_.device, to_string(address));
    }
    // The way there may have changed, as when a router has another MAC address.
    if (link_.info().remotes_pair_up) return;
  }
  if (!same || !peer.spare || peer.spare->given_up) {
    retire(peer);
    peer.token = answer.token;
    if (answer.link_kind != own_.link_kind || answer.name_size > max_name_bytes) {
      peer.review_at = now + wait_for_answer(peer);
      return call_foreign(peer, address, "is on another fabric");
    }
    peer.spare = link_.connect({answer.name.data(), answer.name_size});
  }
  peer.connecting = true;
  finish_connecting(peer, address, now);
}

void Directory::finish_connecting(Peer& peer, NetAddress address, Instant now) {
  if (peer.spare && !peer.spare->ready()) return;
  peer.connecting = false;
  if (!peer.spare || peer.spare->given_up) {
    retire(peer);
    peer.review_at = now + wait_for_answer(peer);
    return call_foreign(peer, address, "cannot be reached over the fabric");
  }
  peer.remote = std::move(peer.spare);
  peer.review_at = now + review_interval;
  peer.foreign = peer.speaks_udp = false;
  peer.unanswered = peer.answered_unheard = 0;
}

void Directory::call_foreign(Peer& peer, NetAddress address, std::string_view reason) {
  peer.foreign = true;
  if (std::exchange(said_foreign_, true)) return;
  log::warn(
      "{}:{} sends to {} through the kernel's UDP, which is slow, because that peer {}; give both ends "
      "the same kind of rail",
      rail_.driver, rail_.device, to_string(address), reason);
}

// It seems to have started afresh, or its connection failed.
void Directory::doubt(Peer& peer) {
  set_aside(peer);
  peer.unanswered = 0;
  peer.review_at = peer.asked_at + first_retry;
}

// Its frames go through the kernel until it answers.
void Directory::set_aside(Peer& peer) {
  const bool keep = link_.info().remotes_pair_up && !(peer.remote && peer.remote->given_up);
  if (!keep) return retire(peer);
  if (peer.remote) peer.spare = std::move(peer.remote);
  peer.connecting = false;
}

void Directory::retire(Peer& peer) {
  retire(peer.remote);
  retire(peer.spare);
  peer.connecting = false;
}

void Directory::retire(std::unique_ptr<Remote>& remote) {
  if (!remote) return;
  remote->given_up = true;
  if (remote->in_flight + remote->waiting != 0) retired_.push_back(std::move(remote));
  remote.reset();
}

// Silence does not show that the other half of a pair has gone, so those are kept while there is room.
bool Directory::is_stale(const Peer& peer, Instant now) const {
  const Remote* const remote = peer.remote ? peer.remote.get() : peer.spare.get();
  const bool paired = link_.info().remotes_pair_up && remote != nullptr && !remote->given_up;
  if (paired && peers_.size() < max_peers / 2) return false;
  const Duration lasts = remote != nullptr || peer.foreign ? known_peer_lasts : unknown_peer_lasts;
  return now >= std::max(peer.review_at, peer.added_at) + lasts;
}

void Directory::sweep(Instant now) {
  sweep_at_ = now + 1s;
  last_ = nullptr;
  std::erase_if(retired_, [](const auto& remote) { return remote->in_flight + remote->waiting == 0; });
  for (auto at = peers_.begin(); at != peers_.end();) {
    const auto entry = at++;
    Peer& peer = entry->second;
    if (!is_stale(peer, now)) continue;
    retire(peer);
    peers_.erase(entry);
  }
}

bool Directory::is_foreign(NetAddress address) const {
  const auto found = peers_.find(key_of(address));
  return found != peers_.end() && found->second.foreign;
}

}  // namespace sluice::hw::fabric
