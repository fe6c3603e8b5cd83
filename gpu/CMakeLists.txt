sluice_library(gpu
  SOURCES context.cpp cuda.cpp fragments.cpp gpu.cpp pushes.cpp sinks.cpp
  USES sluice_core absl::flat_hash_map ${CMAKE_DL_LIBS})
