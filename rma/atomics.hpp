// Atomic updates, by the processor's own instructions, so that they agree with the owner's. Any thread.
#pragma once

#include "rma/step.hpp"

namespace sluice::rma {

// Updates the elements in `size` aligned bytes, and takes as many from each buffer that the step uses.
void update(std::byte* at, std::size_t size, Step& step);

}  // namespace sluice::rma
