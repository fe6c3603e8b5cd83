pkg_check_modules(libfabric IMPORTED_TARGET libfabric>=1.9)
if(NOT libfabric_FOUND)
  message(NOTICE "libfabric was not found, so there will be no ofi driver")
  return()
endif()

sluice_driver(ofi SOURCES address_book.cpp endpoint_link.cpp offers.cpp open.cpp USES sluice_fabric PkgConfig::libfabric)
