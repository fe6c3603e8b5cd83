sluice_test(same_host_route SOURCES route_test.cpp USES sluice_same_host)
sluice_test(same_host SOURCES host_test.cpp USES sluice sluice_test_support LABEL system)
