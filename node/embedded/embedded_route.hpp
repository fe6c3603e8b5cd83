// The embedded hosting: an engine and its handshaker inside the application, behind a call.
#pragma once

#include <memory>

#include "core/route.hpp"
#include "dataplane/crypto/key_watch.hpp"
#include "dataplane/wire/config.hpp"
#include "hw/rails.hpp"

namespace sluice::dataplane {
class Engine;
}

namespace sluice::node {

struct EmbeddedSettings {
  std::vector<std::string> rails;
  hw::PortRange ports;
  bool port_chosen = false;  // by the program, whose clients then know it; if not, names use default_port
  Duration timeout = default_timeout;
  std::string key_file{};  // empty for no encryption
};

// Throws Error, as its `publish` does when it cannot have the port for names.
std::unique_ptr<HomeRoute> make_embedded_route(const EmbeddedSettings& settings, ChannelListener& listener);

// All that the route takes from the world. A simulation supplies its own.
struct Surroundings {
  hw::Rails rails;
  Instant (*clock)() = nullptr;
  dataplane::EngineConfig engine;
  EndpointId id{};
  Secret secret{};
  bool port_chosen = true;
  const dataplane::Engine** watcher = nullptr;  // is told where the engine is
  dataplane::KeyWatch key_watch{};              // for the keys that follow those in `engine`
};

std::unique_ptr<HomeRoute> make_embedded_route(Surroundings surroundings, ChannelListener& listener);

}  // namespace sluice::node
