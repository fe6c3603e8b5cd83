#include "dataplane/setup/name_service.hpp"

#include "core/error.hpp"

namespace sluice::dataplane {
namespace {

// Of names, and of lookups under way, for one endpoint.
constexpr std::size_t max_per_port = 1024;

}  // namespace

void NameService::handle(const ask::Publish& question) {
  Usage& usage = usage_[question.port];
  Errc error = Errc::ok;
  if (usage.names.size() >= max_per_port) {
    error = Errc::limit_exceeded;
  } else if (names_
                 .try_emplace(std::string(question.name.view()),
                              Entry{question.port, question.token, question.locator})
                 .second) {
    usage.names.emplace(question.name.view());
  } else {
    error = Errc::name_in_use;
  }
  outbox_.decide(decide::Answer{question.port, question.cookie, error, {}});
}

void NameService::handle(const ask::Unpublish& question) {
  const auto usage = usage_.find(question.port);
  if (usage == usage_.end()) return;
  auto& [names, searches] = usage->second;
  if (const std::string name(question.name.view()); !name.empty()) {
    if (names.erase(name) != 0) names_.erase(name);
    return;
  }
  for (const std::string& name : names) names_.erase(name);
  while (!searches.empty()) finish(*searches.begin(), Errc::cancelled);
  usage_.erase(usage);
}

void NameService::handle(const ask::Lookup& question, Instant now) {
  Usage& usage = usage_[question.port];
  if (usage.searches.size() >= max_per_port) {
    return outbox_.decide(decide::Answer{question.port, question.cookie, Errc::limit_exceeded, {}});
  }
  const SearchId id = searches_.emplace(question).id;
  usage.searches.insert(id);
  ask_again(id, now);
}

std::pair<Errc, Locator> NameService::find(std::string_view name, std::uint64_t token) const {
  const auto found = names_.find(std::string(name));
  if (found == names_.end()) return {Errc::name_not_found, {}};
  if (found->second.token != token) return {Errc::wrong_token, {}};
  return {Errc::ok, found->second.locator};
}

void NameService::on_lookup(const ControlFrame& frame, const chunk::Lookup& lookup, Bytes name) {
  auto [error, locator] = find({reinterpret_cast<const char*>(name.data()), name.size()}, lookup.token);
  // The asker has just shown which rail it can reach. An error names it too, to show who answered.
  const NetAddress here = outbox_.rails()[frame.rail < outbox_.rails().size() ? frame.rail : 0].address;
  locator.ip = here.ip;
  locator.port = here.port;
  outbox_.send(sender_of(frame, lookup.flow, lookup.port), chunk::Found{lookup.nonce, error},
               std::as_bytes(std::span(&locator, 1)));
}

void NameService::on_found(const chunk::Found& found, Bytes locator) {
  const SearchId id{found.nonce ^ nonce_mask_};
  Locator answer;
  if (searches_.find(id) == nullptr || !take(locator, answer) || answer.format != Locator::current_format)
    return;
  // The question may have been diverted to another node that has the key.
  const NetAddress asked = searches_[id].question.node;
  const bool from_there = (answer.ip == asked.ip || answer.ip == on_rail(asked).ip) &&
                          (answer.port == asked.port || asked.port == default_port);
  if (outbox_.config().keys && !from_there) return;
  hear(id, found.error == Errc::ok ? Errc::ok : untrusted_cause(found.error), answer);
}

void NameService::expire(Instant now) {
  while (timers_.next() <= now) {
    const SearchId id = searches_.id_at(timers_.pop());
    const Search& search = searches_[id];
    const bool unwelcome = refused(search, now);
    if (search.question.name.view() == ping_name || search.retry.outlasted(search.question.patience) ||
        (unwelcome && search.retry.outlasted(Gate::grace))) {
      finish(id, unwelcome ? Errc::key_mismatch : search.verdict);
    } else {
      ask_again(id, now);
    }
  }
}

// `localhost` means this host, whose engines may listen on a rail and not on loopback.
NetAddress NameService::on_rail(NetAddress node) const {
  if (!Subnet{Ipv4{0x7f000000}, 8}.contains(node.ip)) return node;
  return {outbox_.rails()[outbox_.rail_towards(node.ip)].address.ip, node.port};
}

bool NameService::refused(const Search& search, Instant now) const {
  const NetAddress node = search.question.node;
  // A ping is sent once, so its refusal is as old as its patience.
  const Duration within = search.question.name.view() == ping_name ? search.question.patience : Duration{};
  return search.verdict == Errc::peer_unreachable &&
         (gate_.refused_by(node, now - within) || gate_.refused_by(on_rail(node), now - within));
}

void NameService::ask_again(SearchId id, Instant now) {
  const ask::Lookup& question = searches_[id].question;
  const bool once = question.name.view() == ping_name;
  timers_.no_later_than(index_of(id), now + (once ? question.patience : searches_[id].retry.next()));
  const RailIndex rail = outbox_.rail_towards(question.node.ip);
  const NetAddress nearby = on_rail(question.node);
  if (nearby == outbox_.rails()[rail].address) {
    const auto [error, locator] = find(question.name.view(), question.token);
    return hear(id, error, locator);
  }
  const std::uint8_t flow = searches_[id].retry.flow();
  const chunk::Lookup lookup{raw(id) ^ nonce_mask_, question.token, flow, outbox_.rails()[rail].address.port};
  const Bytes name = std::as_bytes(std::span(question.name.view()));
  outbox_.send({.rail = rail, .remote = question.node, .flow = flow}, lookup, name);
  if (nearby != question.node) outbox_.send({.rail = rail, .remote = nearby, .flow = flow}, lookup, name);
}

void NameService::hear(SearchId id, Errc error, const Locator& locator) {
  if (error == Errc::name_not_found && searches_[id].question.name.view() != ping_name) {
    searches_[id].verdict = error;  // its publisher may yet start
  } else {
    finish(id, error, locator);
  }
}

void NameService::finish(SearchId id, Errc error, const Locator& locator) {
  const ask::Lookup& question = searches_[id].question;
  outbox_.decide(decide::Answer{question.port, question.cookie, error, locator});
  usage_.at(question.port).searches.erase(id);
  timers_.cancel(index_of(id));
  searches_.erase(id);
}

}  // namespace sluice::dataplane
