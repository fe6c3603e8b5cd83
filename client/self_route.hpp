// The route from an endpoint to itself: one channel, whose two ends are the same.
#pragma once

#include <memory>

#include "core/route.hpp"

namespace sluice::client {

std::unique_ptr<Route> make_self_route(EndpointId self, ChannelListener& listener);

}  // namespace sluice::client
