sluice_test(rails SOURCES rails_test.cpp USES sluice_hw sluice_topology sluice_test_support)

add_library(sluice_conformance STATIC conformance.cpp traffic.cpp)
target_link_libraries(sluice_conformance PUBLIC sluice_hw sluice_test_support GTest::gmock)
sluice_compile_as(sluice_conformance test)

if(TARGET sluice_dpdk)
  sluice_test(drivers SOURCES drivers_test.cpp USES sluice_conformance LABEL system)
  add_dependencies(drivers_test sluice_dpdk sluice_cli)
endif()
