sluice_test(support SOURCES support_test.cpp USES sluice_test_support)
sluice_test(tools
  SOURCES perf_parts_test.cpp perf_start_test.cpp perf_thresholds_test.cpp perf_traffic_test.cpp
          perf_verification_test.cpp programs_test.cpp
  USES sluice_commands sluice_test_support)
sluice_unite(tools_test)
add_dependencies(tools_test sluice_cli sluiced ping_pong echo_server)

sluice_test(scripts SOURCES scripts_test.cpp USES sluice_test_support LABEL system)
add_dependencies(scripts_test sluice_cli sluiced)
