// How the same-host route shares out `ulimit -n`. Any thread.
#pragma once

#include <algorithm>
#include <cstddef>

#include "core/fd.hpp"

namespace sluice::client::same_host {

// Of links opened, and again of links accepted. Each holds a socket, and one opened here also holds its
// segment until the hello has left, so three times this must fit.
inline std::size_t link_quota() { return std::max<std::size_t>(descriptor_limit() / 16 * 5, 1); }

// Peers beyond this many have their cookie read before every copy instead.
inline std::size_t pidfd_quota() { return descriptor_limit() / 32; }

}  // namespace sluice::client::same_host
