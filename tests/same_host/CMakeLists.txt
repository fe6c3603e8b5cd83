sluice_test(same_host_route SOURCES route_test.cpp USES sluice_same_host)
