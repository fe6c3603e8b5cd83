sluice_test(rails SOURCES rails_test.cpp USES sluice_hw sluice_topology sluice_test_support)

if(TARGET sluice_dpdk)
  sluice_test(drivers SOURCES drivers_test.cpp traffic.cpp USES sluice_hw sluice_test_support LABEL system)
  add_dependencies(drivers_test sluice_dpdk sluice_cli)
endif()
