// System calls for the data path. The C library's wrappers are cancellation points, at two atomic operations
// each.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

namespace sluice::hw {

// Returns the result, or the negated error. Arguments that are left out are zero.
template <class... Arguments>
[[gnu::always_inline]] inline long system_call(long number, Arguments... arguments) {
  const long result = syscall(number, arguments..., 0L, 0L, 0L);
  return result < 0 ? -errno : result;
}

}  // namespace sluice::hw
