pkg_check_modules(dpdk libdpdk>=22.11)
pkg_check_modules(xdp IMPORTED_TARGET libxdp libbpf>=1)
if(NOT dpdk_FOUND OR NOT xdp_FOUND)
  message(NOTICE "DPDK or libxdp was not found, so there will be no dpdk driver")
  return()
endif()

sluice_driver(dpdk
  SOURCES arp_stack.cpp descriptors.cpp eal.cpp features.cpp filters.cpp framing.cpp hooks.cpp kernel_stack.cpp
          memif.cpp monitor.cpp offload_tap.cpp open.cpp packet_rings.cpp pci.cpp pool.cpp port.cpp queue.cpp
          rail.cpp survey.cpp
  USES PkgConfig::xdp ${dpdk_LINK_LIBRARIES})
# Not DPDK's own compiler flags, which choose a CPU.
target_include_directories(sluice_dpdk SYSTEM PRIVATE ${dpdk_INCLUDE_DIRS})
target_compile_definitions(sluice_dpdk PRIVATE ALLOW_EXPERIMENTAL_API)  # interrupt handles, in 22.11
