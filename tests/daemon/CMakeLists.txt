sluice_test(daemon
  SOURCES cores_test.cpp crowd_test.cpp failure_test.cpp faulty_test.cpp pair_test.cpp probe.cpp sluiced_test.cpp
    takeover_test.cpp
  USES sluice sluice_daemon_route sluice_mgmt sluice_test_support)
add_dependencies(daemon_test sluiced)

sluice_test(crossbar SOURCES crossbar_test.cpp USES sluice_crossbar)
