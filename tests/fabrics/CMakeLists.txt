include(${PROJECT_SOURCE_DIR}/tests/guest/guest.cmake)

sluice_test(fabric SOURCES rail_test.cpp rdma_test.cpp USES sluice_fabric sluice_dataplane sluice_test_support)

if(TARGET sluice_verbs AND TARGET sluice_ofi AND TARGET sluice_ucx)
  # libfabric loads whatever is named *-fi.so in FI_PROVIDER_PATH, so it has a folder to itself.
  add_library(strict_provider MODULE strict_provider.cpp)
  set_target_properties(strict_provider PROPERTIES OUTPUT_NAME strict-fi
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/strict)
  target_link_libraries(strict_provider PRIVATE fabric)
  target_compile_options(strict_provider PRIVATE -Og)

  sluice_test(fabrics SOURCES host_test.cpp USES sluice_conformance LABEL system)
  add_dependencies(fabrics_test sluice_verbs sluice_ofi sluice_ucx sluice_cli strict_provider sluice-fi)

  sluice_guest_test(roce SOURCES roce_test.cpp USES sluice_conformance sluice_dataplane sluice)
  add_dependencies(roce_test sluice_verbs sluice_ofi sluice_ucx sluice_cli sluiced)
endif()
