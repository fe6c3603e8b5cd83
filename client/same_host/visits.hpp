// One-sided operations by loads and stores: this endpoint's visits to its peers' regions, and theirs to its
// own. Used under the endpoint's lock.
#pragma once

#include "client/same_host/link.hpp"

namespace sluice::client::same_host {

class Visits {
 public:
  Visits(const Board& board, const Links& links) : board_(board), links_(links) {}

  // As in Route.
  const Exposure* enter(Link& link, Key key) {
    if (!link.peer_board || link.out_of_sight) [[unlikely]] {
      return enter_early(link, key);
    }
    return enter(link, link.peer_board.catalog(), key);
  }
  void leave() {
    entered_.leave();
    if (locked_ != nullptr) [[unlikely]] {
      unlock();
    }
  }
  void offer(Key key, const Exposure& region, const Backing& backing);
  void withdraw(Key key);

  // The link is about to go, and with it the means to wait for its peer.
  static void shut_out(const Link& link);
  static void sweep(Link& link);

 private:
  const Exposure* enter(Link& link, const Catalog& catalog, Key key) {
    const std::optional<Catalog::Found> found = catalog.find(key);
    if (!found) return nullptr;
    entered_ = link.own_latch;
    const bool open = entered_.enter(found->slot) && catalog.version_of(found->slot) == found->version;
    const Exposure* const region = open ? link.mappings.get(catalog, *found, link.process) : nullptr;
    if (region == nullptr) entered_.leave();
    return region;
  }

  // Until the peer has accepted the link, it cannot see the latch, so a lock on its board shows the visit.
  const Exposure* enter_early(Link& link, Key key);
  void unlock();

  const Board& board_;
  const Links& links_;
  absl::flat_hash_map<Key, std::uint32_t> slot_of_;
  Latch entered_;
  const Fd* locked_ = nullptr;
};

}  // namespace sluice::client::same_host
