# Other suites and the benchmarks link these too.
add_library(sluice_simulator STATIC bare_engine.cpp network.cpp node.cpp)
target_link_libraries(sluice_simulator PUBLIC sluice_embedded sluice_matching GTest::gtest)
sluice_compile_as(sluice_simulator test)

add_library(sluice_scenarios STATIC applications.cpp heap.cpp scenarios.cpp)
target_link_libraries(sluice_scenarios PUBLIC sluice_simulator)
sluice_compile_as(sluice_scenarios test)

sluice_test(simulator
  SOURCES chaos_test.cpp failure_test.cpp traffic_test.cpp transport_test.cpp
  USES sluice_crossbar sluice_scenarios)

# A benchmark, built here because it needs the tests' libraries.
add_executable(simulated ${PROJECT_SOURCE_DIR}/bench/simulated.cpp)
target_link_libraries(simulated PRIVATE sluice_scenarios)
sluice_compile_as(simulated test)
set_target_properties(simulated PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
