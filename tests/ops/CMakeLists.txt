sluice_test(ops SOURCES commands_test.cpp monitoring_test.cpp
  USES sluice_commands sluice_dataplane sluice_test_support LABEL system)
sluice_unite(ops_test)
add_dependencies(ops_test sluice_cli sluiced)
if(TARGET sluice_dpdk)
  add_dependencies(ops_test sluice_dpdk)
endif()

add_executable(c_api_test c_api_test.c)
target_link_libraries(c_api_test PRIVATE sluice Threads::Threads)
set_target_properties(c_api_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin
                      C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(c_api_test PRIVATE -Wpedantic)
add_test(NAME CApi.WorksFromC COMMAND c_api_test)
set_tests_properties(CApi.WorksFromC PROPERTIES LABELS quick TIMEOUT 180)
