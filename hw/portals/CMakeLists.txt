# Portals has no pkg-config file. CMAKE_PREFIX_PATH finds it in an unusual place.
find_path(portals_INCLUDE_DIR portals4.h)
find_library(portals_LIBRARY portals)
if(NOT portals_INCLUDE_DIR OR NOT portals_LIBRARY)
  message(STATUS "Portals 4 was not found, so there will be no portals driver")
  return()
endif()

sluice_driver(portals SOURCES open.cpp USES sluice_fabric ${portals_LIBRARY})
target_include_directories(sluice_portals SYSTEM PRIVATE ${portals_INCLUDE_DIR})
