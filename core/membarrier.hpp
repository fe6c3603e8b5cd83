// membarrier(2), for which the C library has no wrapper. Any thread.
#pragma once

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace sluice {

// False where the kernel or a sandbox refuses the command.
inline bool membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

}  // namespace sluice
