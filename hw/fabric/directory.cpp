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
  const LinkInfo& info = link.info();
  own_.kind = Card::Kind::answer;
  own_.token = Token{static_cast<std::uint32_t>(random_id()) | 1U};
  own_.name_size = static_cast<std::uint32_t>(info.name.size());
  info.kind.copy(own_.link_kind.data(), own_.link_kind.size());
  std::copy(info.name.begin(), info.name.end(), own_.name.begin());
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
  if (peer->unanswered == most_unanswered) retire(*peer);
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
  if (peer == nullptr || peer->remote || peer->foreign) return false;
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
  if (peer.remote && peer.token == answer.token) {
    peer.unanswered = 0;
    if (++peer.answered_unheard == unheard_if_cut_off && !std::exchange(said_unheard_, true)) {
      log::warn(
          "{}:{} hears nothing from {} over the fabric, though it answers over IP; check that the fabric "
          "joins the two devices",
          rail_.driver, rail_.device, to_string(address));
    }
    return;
  }
  retire(peer);
  peer.token = answer.token;
  const bool same_kind = answer.link_kind == own_.link_kind && answer.name_size <= max_name_bytes;
  if (same_kind) peer.remote = link_.connect({answer.name.data(), answer.name_size});
  if (!peer.remote) {
    peer.review_at = now + wait_for_answer(peer);
    return call_foreign(peer, address,
                        same_kind ? "cannot be reached over the fabric" : "is on another fabric");
  }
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
  retire(peer);
  peer.unanswered = 0;
  peer.review_at = peer.asked_at + first_retry;
}

void Directory::retire(Peer& peer) {
  if (!peer.remote) return;
  peer.remote->given_up = true;
  if (peer.remote->in_flight + peer.remote->waiting != 0) retired_.push_back(std::move(peer.remote));
  peer.remote.reset();
}

void Directory::sweep(Instant now) {
  sweep_at_ = now + 1s;
  last_ = nullptr;
  std::erase_if(retired_, [](const auto& remote) { return remote->in_flight + remote->waiting == 0; });
  for (auto at = peers_.begin(); at != peers_.end();) {
    const auto entry = at++;
    Peer& peer = entry->second;
    if (now < std::max(peer.review_at, peer.added_at) +
                  (peer.remote || peer.foreign ? known_peer_lasts : unknown_peer_lasts))
      continue;
    retire(peer);
    peers_.erase(entry);
  }
}

bool Directory::is_foreign(NetAddress address) const {
  const auto found = peers_.find(key_of(address));
  return found != peers_.end() && found->second.foreign;
}

}  // namespace sluice::hw::fabric
