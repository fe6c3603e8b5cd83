pkg_check_modules(uct IMPORTED_TARGET ucx-uct)
if(NOT uct_FOUND)
  message(NOTICE "UCX was not found, so there will be no ucx driver")
  return()
endif()

sluice_driver(ucx SOURCES message_link.cpp open.cpp transport.cpp USES sluice_fabric PkgConfig::uct)
