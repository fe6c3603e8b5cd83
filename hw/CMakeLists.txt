sluice_library(hw
  SOURCES interfaces.cpp pages.cpp plugin.cpp rail_spec.cpp rails.cpp socket.cpp
          udp/receiver.cpp udp/sender.cpp udp/splicer.cpp udp/udp_driver.cpp
  USES sluice_core ${CMAKE_DL_LIBS})

pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc)
sluice_library(topology SOURCES topology.cpp USES sluice_core PkgConfig::hwloc)

pkg_check_modules(dpdk libdpdk>=22.11)
pkg_check_modules(xdp IMPORTED_TARGET libxdp libbpf>=1)
if(dpdk_FOUND AND xdp_FOUND)
  add_subdirectory(dpdk)
else()
  message(NOTICE "DPDK or libxdp was not found, so there will be no dpdk driver")
endif()
