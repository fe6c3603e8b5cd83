sluice_test(network SOURCES network_test.cpp USES sluice sluice_test_support LABEL system)
add_dependencies(network_test sluiced)
if(TARGET sluice_dpdk)
  add_dependencies(network_test sluice_dpdk)
endif()

include(../guest/guest.cmake)
sluice_guest_test(beside_tcp SOURCES beside_tcp_test.cpp USES sluice sluice_test_support)
