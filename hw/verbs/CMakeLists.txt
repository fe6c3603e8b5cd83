pkg_check_modules(ibverbs IMPORTED_TARGET libibverbs>=1.14)
if(NOT ibverbs_FOUND)
  message(NOTICE "libibverbs was not found, so there will be no verbs driver")
  return()
endif()

sluice_driver(verbs
  SOURCES datagram_link.cpp open.cpp pairs.cpp port.cpp resolver.cpp
  USES sluice_fabric PkgConfig::ibverbs)
