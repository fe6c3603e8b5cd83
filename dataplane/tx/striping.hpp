// How much bulk a path should take. Each pulls as its window allows, which shares a long transfer by speed;
// but near the end, a slow path must not take what a faster one would deliver sooner.
#pragma once

#include <cstdint>

#include "dataplane/wire/state.hpp"

namespace sluice::dataplane {

inline constexpr std::uint32_t no_limit = ~std::uint32_t{0};

// The path takes bulk while it has fewer bytes than this in flight. At least one path that is up has no
// limit.
std::uint32_t stripe_limit(const State& state, const Connection& connection, const Path& path);

}  // namespace sluice::dataplane
