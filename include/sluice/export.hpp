// Marks what libsluice exports. Everything else in it is hidden.
#pragma once

#define SLUICE_API [[gnu::visibility("default")]]
