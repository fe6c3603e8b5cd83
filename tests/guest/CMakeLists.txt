include(guest.cmake)

if(TARGET sluice_dpdk)
  sluice_guest_test(pci SOURCES pci_test.cpp USES sluice_conformance sluice_topology)
  add_dependencies(pci_test sluice_dpdk sluice_cli)
endif()

if(NOT SLUICE_SANITIZE)
  add_test(NAME Guest COMMAND_EXPAND_LISTS
    COMMAND ${PROJECT_SOURCE_DIR}/scripts/guest --numa --nics virtio --nics e1000e --timeout 900
            ${CMAKE_CURRENT_SOURCE_DIR}/run-each $<TARGET_PROPERTY:guest_tests,PROGRAMS>)
  # The longest, so it starts first.
  set_tests_properties(Guest PROPERTIES LABELS system COST 1000 TIMEOUT 1200)
endif()
