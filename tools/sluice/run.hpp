// `sluice run`: starts an MPI job so that its messages travel on Sluice.
#pragma once

#include <span>

namespace sluice::tools {

// Becomes `command`, which is the tail of main's argv and so is followed by a null. Throws Error.
[[noreturn]] void run_job(std::span<char*> command);

}  // namespace sluice::tools
