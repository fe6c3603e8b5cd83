// The route to endpoints of the same user on the same host: a pair of rings between the two processes.
#pragma once

#include <memory>

#include "core/route.hpp"

namespace sluice::client {

// Listens at once, and tells every peer that it has closed when it is destroyed. Throws Error.
std::unique_ptr<Route> make_same_host_route(const Locator& self, ChannelListener& listener);

}  // namespace sluice::client
