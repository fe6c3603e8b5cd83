// The whole public API.
#pragma once

#include "sluice/endpoint.hpp"  // IWYU pragma: export
#include "sluice/window.hpp"
