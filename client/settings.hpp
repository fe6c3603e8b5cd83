// An endpoint's Options, completed from the environment and checked.
#pragma once

#include <string>

#include "matching/state.hpp"
#include "node/embedded/embedded_route.hpp"
#include "sluice/options.hpp"

namespace sluice::client {

struct Settings {
  explicit Settings(const Options& options);  // throws Error

  std::string socket;  // empty for an embedded engine
  node::EmbeddedSettings embedded;
  bool same_host = true;
  matching::Config matching;
};

}  // namespace sluice::client
