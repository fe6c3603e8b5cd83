// The handshaker's state as an image, and back. Whatever was being asked is asked again at once.
#include "dataplane/setup/connector.hpp"
#include "dataplane/setup/name_service.hpp"
#include "dataplane/wire/images.hpp"

namespace sluice::dataplane {
namespace {

Retry having_waited(Duration waited) {
  require_intact(waited >= Duration::zero() && waited < Duration::max() / 2);
  return Retry(waited);
}

}  // namespace

void Connector::save(HandshakerImage& image) const {
  image.peering_slots = peerings_.generations();
  image.serial = serial_;
  peerings_.for_each([&](ConnectionId id, const Peering& peering) {
    image.peerings.push_back({id,
                              peering.peer,
                              peering.serial,
                              peering.challenge,
                              peering.their_id,
                              peering.their_serial,
                              peering.at.rail,
                              {peering.at.remote, peering.at.engine},
                              peering.confirmed});
  });
  attempts_.for_each([&](AttemptId, const Attempt& attempt) {
    image.attempts.push_back({attempt.question.peer, attempt.question.site, attempt.retry.waited()});
  });
}

void Connector::restore(const HandshakerImage& image, Instant now) {
  restore_slots(peerings_, image.peering_slots, image.peerings);
  serial_ = image.serial;
  for (const image::Peering& old : image.peerings) {
    require_intact(old.rail <= outbox_.local_rail() && by_peer_.emplace(old.peer, old.id).second);
    peerings_[old.id] = {.peer = old.peer,
                         .serial = old.serial,
                         .challenge = old.challenge,
                         .their_id = old.their_id,
                         .their_serial = old.their_serial,
                         .at = {old.rail, old.site.remote, old.site.engine},
                         .confirmed = old.confirmed};
    if (old.confirmed) {
      by_remote_id_[key(old.site.remote, old.their_id)] = old.id;
    } else {
      peering_timers_.no_later_than(index_of(old.id), now + unconfirmed_lifetime);
    }
  }
  for (const image::Attempt& old : image.attempts) {
    const AttemptId id = attempts_.emplace(ask::Connect{old.peer, old.site}, having_waited(old.waited)).id;
    require_intact(attempt_by_site_.emplace(key(old.peer, old.site), id).second);
    attempt_timers_.no_later_than(index_of(id), now);
  }
}

void NameService::save(HandshakerImage& image) const {
  for (const auto& [name, entry] : names_)
    image.names.push_back({name, entry.port, entry.token, entry.locator});
  searches_.for_each([&](SearchId, const Search& search) {
    const ask::Lookup& asked = search.question;
    image.searches.push_back({std::string(asked.name.view()), asked.port, asked.token, asked.cookie,
                              asked.node, asked.patience, search.retry.waited(), search.verdict});
  });
}

void NameService::restore(const HandshakerImage& image, std::size_t engines, Instant now) {
  for (const image::Published& old : image.names) {
    require_intact(names_.emplace(old.name, Entry{old.port, old.token, old.locator}).second);
    usage_[old.port].names.insert(old.name);
  }
  for (const image::Search& old : image.searches) {
    require_intact(old.port.engine < engines);
    const ask::Lookup question{old.port, old.cookie, Name(old.name), old.token, old.node, old.patience};
    const SearchId id = searches_.emplace(question, old.verdict, having_waited(old.waited)).id;
    timers_.no_later_than(index_of(id), now);
    usage_[old.port].searches.insert(id);
  }
}

}  // namespace sluice::dataplane
