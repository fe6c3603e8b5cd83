// Joins one-sided operations (rma/) to an endpoint's peers, routes and completions.
#pragma once

#include "matching/state.hpp"
#include "rma/origin.hpp"

namespace sluice::matching {

class OneSided final : private rma::Origin::Listener {
 public:
  explicit OneSided(State& state) : state_(state) {}

  rma::Origin& origin() { return origin_; }
  void serve(Way& way) { way.executor = std::make_unique<rma::Executor>(regions_, *way.route, way.bulk()); }

  // False if the key is taken. With a backing, the routes may let others serve the region. `pinned` is
  // held as long as the region lasts.
  bool expose(Key key, const Exposure& region, std::optional<Backing> backing, std::shared_ptr<void> pinned);
  // On return nothing touches the region.
  void withdraw(Key key);
  void withdraw_all();

  // The peer has a channel.
  rma::Track& track(Remote& peer) { return peer.track != nullptr ? *peer.track : add_track(peer); }
  // Fails all that is under way on the peer.
  void drop_track(Remote& peer, Errc cause);

  // Call this after polling the routes. Returns the work done.
  std::size_t advance() { return used_ ? advance_all() : 0; }
  // Whether anything waits for what may come with no event.
  [[nodiscard]] bool starved() const;
  [[nodiscard]] bool used() const { return used_; }
  void note_use() { used_ = true; }

  Status& ended(rma::Owner owner, Completion::Kind kind) override;

 private:
  rma::Track& add_track(Remote& peer);
  std::size_t advance_all();

  State& state_;
  bool used_ = false;  // programs that only send messages pay for one test
  rma::Regions regions_;
  absl::flat_hash_map<Key, Backing> offered_;
  absl::flat_hash_map<Key, std::shared_ptr<void>> pinned_;
  rma::Origin origin_{*this};
};

}  // namespace sluice::matching
