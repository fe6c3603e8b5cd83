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
  if (usage.names >= max_per_port) {
    error = Errc::limit_exceeded;
  } else if (names_
                 .try_emplace(std::string(question.name.view()),
                              Entry{question.port, question.token, question.locator})
                 .second) {
    ++usage.names;
  } else {
    error = Errc::name_in_use;
  }
  outbox_.decide(decide::Answer{question.port, question.cookie, error, {}});
}

void NameService::handle(const ask::Unpublish& question) {
  const auto usage = usage_.find(question.port);
  if (usage == usage_.end()) return;
  if (!question.name.view().empty()) {
    const auto found = names_.find(std::string(question.name.view()));
    if (found == names_.end() || found->second.port != question.port) return;
    names_.erase(found);
    --usage->second.names;
    return;
  }
  if (usage->second.names != 0)
    absl::erase_if(names_, [&](const auto& entry) { return entry.second.port == question.port; });
  if (usage->second.searches != 0) {
    searches_.for_each([&](SearchId id, const Search& search) {
      if (search.question.port == question.port) finish(id, Errc::cancelled);
    });
  }
  usage_.erase(usage);
}

void NameService::handle(const ask::Lookup& question, Instant now) {
  Usage& usage = usage_[question.port];
  if (usage.searches >= max_per_port) {
    return outbox_.decide(decide::Answer{question.port, question.cookie, Errc::limit_exceeded, {}});
  }
  ++usage.searches;
  ask_again(searches_.emplace(question).id, now);
}

std::pair<Errc, Locator> NameService::find(std::string_view name, std::uint64_t token) const {
  const auto found = names_.find(std::string(name));
  if (found == names_.end()) return {Errc::name_not_found, {}};
  if (found->second.token != token) return {Errc::wrong_token, {}};
  return {Errc::ok, found->second.locator};
}

void NameService::on_lookup(const ControlFrame& frame, const chunk::Lookup& lookup, Bytes name) {
  auto [error, locator] = find({reinterpret_cast<const char*>(name.data()), name.size()}, lookup.token);
  if (error == Errc::ok && frame.rail < outbox_.rails().size()) {
    // The asker has just shown which rail it can reach.
    locator.ip = outbox_.rails()[frame.rail].address.ip;
    locator.port = outbox_.rails()[frame.rail].address.port;
  }
  outbox_.send(sender_of(frame), chunk::Found{lookup.nonce, error}, std::as_bytes(std::span(&locator, 1)));
}

void NameService::on_found(const chunk::Found& found, Bytes locator) {
  const SearchId id{found.nonce};
  Locator answer;
  if (searches_.find(id) == nullptr || !take(locator, answer) || answer.format != Locator::current_format)
    return;
  hear(id, found.error == Errc::ok ? Errc::ok : untrusted_cause(found.error), answer);
}

void NameService::expire(Instant now) {
  while (timers_.next() <= now) {
    const SearchId id = searches_.id_at(timers_.pop());
    const Search& search = searches_[id];
    if (search.question.name.view() == ping_name || search.retry.outlasted(search.question.patience)) {
      finish(id, search.verdict);
    } else {
      ask_again(id, now);
    }
  }
}

void NameService::ask_again(SearchId id, Instant now) {
  const ask::Lookup& question = searches_[id].question;
  const bool once = question.name.view() == ping_name;
  timers_.no_later_than(index_of(id), now + (once ? question.patience : searches_[id].retry.next()));
  const RailIndex rail = outbox_.rail_towards(question.node.ip);
  const NetAddress own = outbox_.rails()[rail].address;
  // `localhost` means this host, whose engines may listen on a rail and not on loopback.
  const bool local = Subnet{Ipv4{0x7f000000}, 8}.contains(question.node.ip);
  const NetAddress on_rail = local ? NetAddress{own.ip, question.node.port} : question.node;
  if (on_rail == own) {
    const auto [error, locator] = find(question.name.view(), question.token);
    return hear(id, error, locator);
  }
  const chunk::Lookup lookup{raw(id), question.token};
  const Bytes name = std::as_bytes(std::span(question.name.view()));
  outbox_.send({rail, question.node}, lookup, name);
  if (on_rail != question.node) outbox_.send({rail, on_rail}, lookup, name);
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
  --usage_.at(question.port).searches;
  timers_.cancel(index_of(id));
  searches_.erase(id);
}

}  // namespace sluice::dataplane
