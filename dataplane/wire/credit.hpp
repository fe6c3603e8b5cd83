// Credit: a sender's permission to send records. A port's senders share one budget, which bounds what
// the engine can be made to hold for it. Credit returns as records are delivered, and is recalled from
// those who sit on it once others starve.
#pragma once

#include <cstdint>

#include "dataplane/wire/format.hpp"

namespace sluice::dataplane {

struct State;

namespace credit {

// The receiving side. Channels are named by index.
void top_up(State& state, std::uint32_t index);
void spent(State& state, std::uint32_t index, std::uint64_t bytes);
// A closing channel holds nothing, so it needs no budget; and its peer may need credit to finish closing.
void waive(State& state, std::uint32_t index);
void withdraw(State& state, std::uint32_t index);

// The sending side has records and no credit for them.
void request(State& state, std::uint32_t index);

// Both sides.
chunk::Credit describe(const State& state, std::uint32_t index);
void learn(State& state, std::uint32_t index, const chunk::Credit& news);

}  // namespace credit
}  // namespace sluice::dataplane
