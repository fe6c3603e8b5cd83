sluice_test(network SOURCES network_test.cpp USES sluice sluice_test_support LABEL system)
add_dependencies(network_test sluiced)
if(TARGET sluice_dpdk)
  add_dependencies(network_test sluice_dpdk)
endif()

# A benchmark, built here because it needs the tests' libraries.
find_package(CLI11 REQUIRED)
add_executable(beside_tcp ${PROJECT_SOURCE_DIR}/bench/beside_tcp.cpp)
target_link_libraries(beside_tcp PRIVATE sluice sluice_test_support CLI11::CLI11)
sluice_compile_as(beside_tcp test)
set_target_properties(beside_tcp PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
