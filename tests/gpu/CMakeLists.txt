# It has the real driver's name, and a folder of its own so that only these tests find it.
add_library(cuda_double SHARED double.cpp)
target_include_directories(cuda_double PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
sluice_compile_as(cuda_double test)
set_target_properties(cuda_double PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/cuda)

add_executable(gpu_peer peer.cpp)
target_link_libraries(gpu_peer PRIVATE sluice sluice_gpu sluice_test_support)
sluice_compile_as(gpu_peer test)
set_target_properties(gpu_peer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

sluice_test(gpu SOURCES transfers_test.cpp USES sluice sluice_gpu sluice_test_support)
add_dependencies(gpu_test cuda_double gpu_peer sluiced)

if(TARGET sluice-fi)
  pkg_check_modules(libfabric REQUIRED IMPORTED_TARGET libfabric)
  sluice_test(hmem SOURCES hmem_test.cpp USES sluice_gpu sluice_test_support PkgConfig::libfabric)
  add_dependencies(hmem_test cuda_double sluice-fi)
endif()
