// Which of a connection's paths are in use. A path is left only for one that is known to work, so a peer that
// is merely paused moves nothing.
#pragma once

#include <cstdint>

#include "dataplane/wire/state.hpp"

namespace sluice::dataplane::failover {

// Paths are named by index.

// Takes a chunk out of the path's flight, and queues its content to be sent again on any path.
void give_up(State& state, Path& path, std::uint32_t chunk, Instant now);

// The path's probe timer has fired. Leaves the path if the fault is its own, or finds out whether it is.
void silent(State& state, std::uint32_t index, Instant now);

// A path that was not up has been answered.
void rejoin(State& state, std::uint32_t index, Instant now);

// The device had no room for a frame. If that lasts, the paths that wait for it leave it.
void backed_up(State& state, Rail& rail, Instant now);

}  // namespace sluice::dataplane::failover
