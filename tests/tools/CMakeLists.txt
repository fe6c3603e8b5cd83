sluice_test(support SOURCES support_test.cpp USES sluice_test_support)
sluice_test(tools SOURCES perf_test.cpp programs_test.cpp USES sluice_commands sluice_test_support)
add_dependencies(tools_test sluice_cli sluiced ping_pong echo_server)

sluice_test(scripts SOURCES scripts_test.cpp USES sluice_test_support LABEL system)
add_dependencies(scripts_test sluice_cli sluiced)
