sluice_library(core
  SOURCES backlog.cpp bytes.cpp error.cpp fd.cpp idler.cpp locator.cpp log.cpp net_address.cpp timer_heap.cpp
  USES fmt::fmt spdlog::spdlog absl::strings PkgConfig::sodium Threads::Threads)
