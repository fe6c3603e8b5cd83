// Every fixture.
#pragma once

// IWYU pragma: begin_exports
#include "tests/support/daemon.hpp"
#include "tests/support/files.hpp"
#include "tests/support/network.hpp"
#include "tests/support/process.hpp"
#include "tests/support/wait.hpp"
// IWYU pragma: end_exports
