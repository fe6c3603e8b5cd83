sluice_library(rma
  SOURCES access.cpp atomics.cpp executor.cpp executor_image.cpp origin.cpp origin_answers.cpp step.cpp
  USES sluice_core absl::flat_hash_map)

add_subdirectory(window)
