sluice_test(daemon SOURCES probe.cpp route_test.cpp sluiced_test.cpp
  USES sluice sluice_daemon_route sluice_test_support)
add_dependencies(daemon_test sluiced)
