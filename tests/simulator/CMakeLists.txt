# Other suites and the benchmarks link this too.
add_library(sluice_simulator STATIC network.cpp node.cpp)
target_link_libraries(sluice_simulator PUBLIC sluice_embedded sluice_matching GTest::gmock)
sluice_compile_as(sluice_simulator test)

sluice_test(simulator
  SOURCES traffic_test.cpp failure_test.cpp
  USES sluice_simulator)
