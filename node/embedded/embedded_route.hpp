// The embedded hosting: an engine and its handshaker inside the application, behind a call.
#pragma once

#include <memory>

#include "core/route.hpp"
#include "hw/rails.hpp"

namespace sluice::node {

struct EmbeddedSettings {
  std::vector<std::string> rails;
  hw::PortRange ports;
  bool port_chosen = false;  // by the program, whose clients then know it; if not, names use default_port
  Duration timeout = default_timeout;
};

// Throws Error, as its `publish` does when it cannot have the port for names.
std::unique_ptr<HomeRoute> make_embedded_route(const EmbeddedSettings& settings, ChannelListener& listener);

}  // namespace sluice::node
