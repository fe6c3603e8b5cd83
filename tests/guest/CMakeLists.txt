include(guest.cmake)

sluice_guest_test(guest_kernel SOURCES kernel_test.cpp USES sluice_test_support)
add_dependencies(guest_kernel_test sluice_cli)

if(TARGET sluice_dpdk)
  sluice_guest_test(pci SOURCES pci_test.cpp USES sluice_conformance)
  add_dependencies(pci_test sluice_dpdk sluice_cli sluiced)
endif()

if(NOT SLUICE_SANITIZE)
  add_test(NAME Guest COMMAND_EXPAND_LISTS
    COMMAND ${PROJECT_SOURCE_DIR}/scripts/guest --numa --nics virtio --nics e1000e --timeout 900
            ${CMAKE_CURRENT_SOURCE_DIR}/run-each $<TARGET_PROPERTY:guest_tests,PROGRAMS>)
  # The longest, so it starts first.
  set_tests_properties(Guest PROPERTIES LABELS system COST 1000 TIMEOUT 1200)
endif()
