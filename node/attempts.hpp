// Connections that a core's clients have asked for and that have had no answer yet. Each keeps the management
// thread sending, even once its channels have closed, so each counts against a user. The polling thread owns
// it.
#pragma once

#include <absl/container/btree_map.h>

#include <tuple>
#include <vector>

#include "dataplane/wire/control.hpp"
#include "node/port_image.hpp"
#include "node/usage.hpp"

namespace sluice::node {

class Attempts {
 public:
  // False if it is a new one, and the user has too many questions out.
  [[nodiscard]] bool admit(const dataplane::ask::Connect& question, UserUsage& user);
  void hear(const dataplane::Decision& decision);

  [[nodiscard]] std::vector<image::Attempt> save() const;
  void restore(const std::vector<image::Attempt>& images, const Users& users);

 private:
  using Key = std::tuple<Incarnation, Ipv4, std::uint16_t, EngineIndex>;

  static Key key(Incarnation peer, dataplane::Site site) {
    return {peer, site.remote.ip, site.remote.port, site.engine};
  }
  void add(const Key& key, UserUsage& user);

  absl::btree_map<Key, Charge> charges_;
};

}  // namespace sluice::node
