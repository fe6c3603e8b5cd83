sluice_test(simulator
  SOURCES network.cpp node.cpp traffic_test.cpp failure_test.cpp
  USES sluice_embedded sluice_matching)
