#include "node/attempts.hpp"

namespace sluice::node {

bool Attempts::admit(const dataplane::ask::Connect& question, UserUsage& user) {
  const Key wanted = key(question.peer, question.site);
  if (charges_.contains(wanted)) return true;
  if (user.refuses_question()) return false;
  add(wanted, user);
  return true;
}

void Attempts::add(const Key& key, UserUsage& user) {
  charges_.try_emplace(key, user, &UserUsage::questions).first->second.set(1);
}

void Attempts::hear(const dataplane::Decision& decision) {
  if (const auto* const failed = std::get_if<dataplane::decide::Unreachable>(&decision)) {
    charges_.erase(key(failed->peer, failed->site));
  } else if (const auto* const made = std::get_if<dataplane::decide::Established>(&decision)) {
    auto next = charges_.lower_bound(key(made->peer, {}));
    while (next != charges_.end() && std::get<Incarnation>(next->first) == made->peer)
      next = charges_.erase(next);
  }
}

std::vector<image::Attempt> Attempts::save() const {
  std::vector<image::Attempt> images;
  images.reserve(charges_.size());
  for (const auto& [key, charge] : charges_) {
    const auto& [peer, ip, port, engine] = key;
    images.push_back({peer, {ip, port}, engine, charge.uid()});
  }
  return images;
}

void Attempts::restore(const std::vector<image::Attempt>& images, const Users& users) {
  for (const image::Attempt& old : images) add(key(old.peer, {old.remote, old.engine}), users(old.uid));
}

}  // namespace sluice::node
