// Turns the IP addresses by which the engine names peers into the fabric's own. The driver's thread owns it.
//
// Only an answer to our own question is believed, and a question leaves no state behind. Traffic is what
// drives it: a peer is asked when we have frames for it and it is unknown, silent or has a new token.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <vector>

#include "hw/fabric/format.hpp"
#include "hw/fabric/side_socket.hpp"

namespace sluice::hw::fabric {

struct Peer {
  std::unique_ptr<Remote> remote;  // null while its frames go through the kernel
  // The one for `token` that is out of use: until it is ready, or, where Remotes pair up, while the peer is
  // in doubt.
  std::unique_ptr<Remote> spare;
  Token token{};
  bool connecting = false;  // `spare` is to be used as soon as it is ready
  bool heard = false;       // over the fabric, since the last review
  bool speaks_udp = false;  // it has sent frames through the kernel, while it had no `remote`
  bool foreign = false;     // alive, and not on this fabric
  std::uint8_t unanswered = 0;
  std::uint8_t answered_unheard = 0;
  std::uint32_t detoured_bytes = 0;  // since the last question, up to the size of one
  std::uint64_t nonce = 0;           // of the open question
  Instant added_at{};
  Instant asked_at{};
  Instant review_at{};
};

class Directory {
 public:
  static constexpr std::size_t max_peers = 1 << 16;  // frames for more go through the kernel

  Directory(Link& link, SideSocket& socket, const RailInfo& rail);

  [[nodiscard]] Token token() const { return own_.token; }

  // Where a frame of that size goes now: to the peer's `remote`, or else through the kernel. Good until the
  // next call of anything here.
  const Peer* route(NetAddress address, std::uint32_t size, Instant now) {
    Peer* const peer = find(address);
    if (peer != nullptr && now < peer->review_at && peer->remote && !peer->remote->given_up) [[likely]] {
      return peer;
    }
    return review(peer, address, size, now);
  }

  // A frame came over the fabric.
  void heard(NetAddress source, Token from) {
    Peer* const peer = find(source);
    if (peer == nullptr) return;
    if (peer->token == from) [[likely]] {
      peer->heard = true;
    } else {
      doubt(*peer);
    }
  }

  // Takes a datagram from the socket, unless it is a frame.
  bool take(const Fragment& datagram, Instant now);

  // The link has moved on the fabric. Peers learn of it by the new token.
  void start_afresh();

  // Lets go of peers that are no longer used.
  void tend(Instant now) {
    if (now >= sweep_at_) [[unlikely]] {
      sweep(now);
    }
  }

  [[nodiscard]] bool is_foreign(NetAddress address) const;

 private:
  static std::uint64_t key_of(NetAddress address) {
    return std::uint64_t{raw(address.ip)} << 16U | address.port;
  }

  Peer* find(NetAddress address) {
    if (last_ != nullptr && address == last_address_) [[likely]] {
      return last_;
    }
    return search(address);
  }

  Peer* search(NetAddress address);
  const Peer* review(Peer* peer, NetAddress address, std::uint32_t size, Instant now);
  void ask(Peer& peer, NetAddress address, Instant now);
  void learn(Peer& peer, NetAddress address, const Card& answer, Instant now);
  void finish_connecting(Peer& peer, NetAddress address, Instant now);
  void call_foreign(Peer& peer, NetAddress address, std::string_view reason);
  void doubt(Peer& peer);
  void set_aside(Peer& peer);
  void retire(Peer& peer);
  void retire(std::unique_ptr<Remote>& remote);
  [[nodiscard]] bool is_stale(const Peer& peer, Instant now) const;
  void sweep(Instant now);

  Link& link_;
  SideSocket& socket_;
  const RailInfo& rail_;
  Card own_;
  absl::flat_hash_map<std::uint64_t, Peer> peers_;
  Peer* last_ = nullptr;
  NetAddress last_address_;
  std::vector<std::unique_ptr<Remote>> retired_;  // until their sends have ended
  Instant sweep_at_{};
  bool said_foreign_ = false;
  bool said_unheard_ = false;
};

}  // namespace sluice::hw::fabric
