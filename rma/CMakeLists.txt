sluice_library(rma
  SOURCES access.cpp atomics.cpp executor.cpp executor_image.cpp origin.cpp origin_answers.cpp step.cpp
  USES sluice_core absl::flat_hash_map)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/window/CMakeLists.txt)
  add_subdirectory(window)
endif()
