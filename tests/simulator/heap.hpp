// What the program has taken from the heap, other than for the simulated network. Linking this replaces
// operator new.
#pragma once

#include <cstddef>

namespace sluice::test {

std::size_t allocations();
// Of all that is allocated now, the network's included.
std::size_t heap_bytes();

}  // namespace sluice::test
