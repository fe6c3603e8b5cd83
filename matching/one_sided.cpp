#include "matching/one_sided.hpp"

namespace sluice::matching {

bool OneSided::expose(Key key, const Exposure& region, std::optional<Backing> backing,
                      std::shared_ptr<void> pinned) {
  note_use();
  if (!regions_.try_emplace(key, region).second) return false;
  if (pinned != nullptr) pinned_[key] = std::move(pinned);
  if (!backing || region.tally != nullptr || region.size == 0) return true;
  for (const Way& way : state_.ways) {
    if (way.route != nullptr) way.route->offer(key, region, *backing);
  }
  offered_[key] = std::move(*backing);
  return true;
}

void OneSided::withdraw(Key key) {
  if (!regions_.contains(key)) return;
  const auto offered = offered_.extract(key);
  for (const Way& way : state_.ways) {
    if (way.route == nullptr) continue;
    if (!offered.empty()) way.route->withdraw(key);
    way.executor->withdraw(key);
  }
  regions_.erase(key);
  pinned_.erase(key);
}

void OneSided::withdraw_all() {
  for (auto next = regions_.begin(); next != regions_.end();) withdraw((next++)->first);
}

rma::Track& OneSided::add_track(Remote& peer) {
  used_ = true;
  Way& way = *peer.out.way;
  peer.track = std::make_unique<rma::Track>(
      rma::Track::Terms{.peer = peer.handle,
                        .carrier = way.route,
                        .bulk = &way.bulk(),
                        .channel = peer.out.channel,
                        .inline_bytes = way.limits.eager_bytes,
                        .allowance = &peer.allowance,
                        .own = &way == &state_.ways[raw(WayKind::self)] ? &regions_ : nullptr,
                        .first_serial = state_.config.first_generation});
  return *peer.track;
}

void OneSided::drop_track(Remote& peer, Errc cause) {
  if (peer.track == nullptr) return;
  origin_.fail(*peer.track, cause);
  peer.track.reset();
}

std::size_t OneSided::advance_all() {
  std::size_t work = origin_.advance();
  for (const Way& way : state_.ways) {
    if (way.route == nullptr) continue;
    work += way.executor->advance();
    if (way.executor->take_news()) ++state_.events;
  }
  return work;
}

bool OneSided::starved() const {
  return origin_.starved() || std::ranges::any_of(state_.ways, [](const Way& way) {
           return way.route != nullptr && way.executor->stalled();
         });
}

Status& OneSided::ended(rma::Owner owner, Completion::Kind kind) {
  if (owner.kind == rma::Owner::Kind::completion) return state_.complete(kind, Context{owner.word});
  return state_.end(state_.operations[Ticket{owner.word}]);
}

}  // namespace sluice::matching
