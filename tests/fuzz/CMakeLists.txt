# scripts/fuzz builds and runs these. Any other build only describes them, for the linter.
add_library(fuzz_node STATIC EXCLUDE_FROM_ALL forger.cpp node.cpp)
target_link_libraries(fuzz_node PUBLIC sluice_estate)

foreach(name frame handshake ring takeover)
  add_executable(${name}_fuzzer EXCLUDE_FROM_ALL ${name}_fuzzer.cpp)
  target_link_libraries(${name}_fuzzer PRIVATE fuzz_node)
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
endforeach()
