sluice_library(hw
  SOURCES interfaces.cpp pages.cpp plugin.cpp rail_spec.cpp rails.cpp socket.cpp
          faulty/faulty.cpp udp/flows.cpp udp/line.cpp udp/port_group.cpp udp/receiver.cpp udp/sender.cpp
          udp/splicer.cpp udp/udp_driver.cpp
  USES sluice_core ${CMAKE_DL_LIBS})

pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc)
sluice_library(topology SOURCES topology.cpp USES sluice_core PkgConfig::hwloc)

# sluice_driver(NAME SOURCES ... USES ...): the target sluice_NAME, which is the plugin libsluice-NAME-driver.so.
# Without that ending, libfabric would take libsluice-ofi.so for one of its providers, which end in fi.so.
function(sluice_driver name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
  add_library(sluice_${name} MODULE ${ARG_SOURCES})
  set_target_properties(sluice_${name} PROPERTIES OUTPUT_NAME sluice-${name}-driver)
  target_link_libraries(sluice_${name} PRIVATE sluice_hw ${ARG_USES})
  target_link_options(sluice_${name} PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
  sluice_optimise(sluice_${name})
  set_property(GLOBAL APPEND PROPERTY SLUICE_DRIVERS sluice_${name})
endfunction()

# Each folder finds its own libraries, and returns early without them.
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
list(TRANSFORM folders REPLACE /CMakeLists.txt "")
foreach(folder ${folders})
  add_subdirectory(${folder})
endforeach()
