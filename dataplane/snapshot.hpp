// An engine's state as an image, and back.
#pragma once

#include "dataplane/connections.hpp"
#include "dataplane/wire/images.hpp"

namespace sluice::dataplane {

EngineImage take_snapshot(const State& state);

// Into a state that has not been used. It sends nothing and calls no listener. Throws Error.
void restore_snapshot(const EngineImage& image, State& state, Connections& connections, Heirs& heirs,
                      Instant now);

}  // namespace sluice::dataplane
