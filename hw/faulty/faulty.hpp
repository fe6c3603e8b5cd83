// Makes any driver lose, repeat, reorder and corrupt the frames that it receives, to test what lies above it.
#pragma once

#include <memory>

#include "hw/driver.hpp"
#include "hw/rail_spec.hpp"

namespace sluice::hw {

// The seed and the queue's number decide what happens to the nth frame. RDMA is not damaged.
std::unique_ptr<Driver> with_faults(std::unique_ptr<Driver> driver, const Faults& faults);

}  // namespace sluice::hw
